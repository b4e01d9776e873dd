package containerd

import (
	"maps"
	"slices"
	"strings"
)

// The CRI plugin's names. Format 3 moved its runtime and image settings to plugins of their own.
const (
	criV1     = "cri"
	criV2     = "io.containerd.grpc.v1.cri"
	runtimeV3 = "io.containerd.cri.v1.runtime"
	imagesV3  = "io.containerd.cri.v1.images"
)

func formatOf(t table) int {
	version, _ := lookup[int64](t, "version")
	return max(int(version), 1)
}

// shortNamed are the plugins that format 1 calls by the last part of their names.
var shortNamed = strings.Fields(`grpc.v1.cri monitor.v1.cgroups runtime.v1.linux runtime.v2.task gc.v1.scheduler
	metadata.v1.bolt internal.v1.opt internal.v1.restart service.v1.diff-service snapshotter.v1.overlayfs
	snapshotter.v1.native snapshotter.v1.devmapper snapshotter.v1.btrfs snapshotter.v1.zfs snapshotter.v1.aufs`)

func fullName(plugin string) string {
	for _, name := range shortNamed {
		if name[strings.LastIndex(name, ".")+1:] == plugin {
			return "io.containerd." + name
		}
	}
	return plugin
}

// withFullNames names plugins as all formats but the first do.
func withFullNames(t table) table {
	renamed := without(t, "plugins")
	plugins, _ := lookup[table](t, "plugins")
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		renamed = set(renamed, []string{"plugins", fullName(name)}, plugins[name])
	}
	for _, key := range []string{"disabled_plugins", "required_plugins"} {
		var names []any
		for _, name := range texts(t, key) {
			names = append(names, fullName(name))
		}
		if names != nil {
			renamed = set(renamed, []string{key}, names)
		}
	}
	return renamed
}

// raised leaves format 1 behind, whose CRI settings containerd 2 ignores. All since 1.3 read format 2.
func raised(t table) table {
	return set(withFullNames(t), []string{"version"}, int64(max(formatOf(t), 2)))
}

// A move says that what was at one path is at another since a format.
type move struct {
	since    int
	from, to []string
}

func inPlugin(name string, keys ...string) []string {
	return append([]string{"plugins", name}, keys...)
}

// moves lets one config serve images of any format. The first that matches a path counts.
var moves = func() (all []move) {
	add := func(since int, from, to []string, keys string) {
		for key := range strings.FieldsSeq(keys) {
			all = append(all, move{since, slices.Concat(from, []string{key}), slices.Concat(to, []string{key})})
		}
	}
	cri, images := inPlugin(criV2), inPlugin(imagesV3)
	// Only containerd 2 has these, and it reads them there in a file of format 2 too.
	add(2, cri, images, "use_local_image_pull concurrent_layer_fetch_buffer")
	add(3, cri, images, `registry image_decryption max_concurrent_downloads image_pull_progress_timeout
		image_pull_with_sync_fs stats_collect_period`)
	add(3, inPlugin(criV2, "containerd"), images, "snapshotter disable_snapshot_annotations discard_unpacked_layers")
	add(3, cri, cri, `disable_tcp_service stream_server_address stream_server_port stream_idle_timeout
		enable_tls_streaming x509_key_pair_streaming`)
	for listener, keys := range map[string]string{
		"grpc":  "address uid gid max_recv_message_size max_send_message_size",
		"ttrpc": "address uid gid", "debug": "address uid gid", "metrics": "address",
	} {
		add(4, []string{listener}, inPlugin("io.containerd.server.v1."+listener), keys)
	}
	add(4, []string{"metrics"}, inPlugin("io.containerd.metrics.v1.grpc-prometheus"), "grpc_histogram")
	return append(all,
		move{3, inPlugin(criV2, "sandbox_image"), inPlugin(imagesV3, "pinned_images", "sandbox")},
		move{3, cri, inPlugin(runtimeV3)},
		move{3, inPlugin("io.containerd.internal.v1.restart"), inPlugin("io.containerd.monitor.container.v1.restart")},
		move{3, inPlugin("io.containerd.monitor.v1.cgroups"), inPlugin("io.containerd.monitor.task.v1.cgroups")},
	)
}()

// place returns where t's format has a setting, from its path in any format.
func place(t table, path []string) []string {
	format := formatOf(t)
	for _, m := range moves {
		from, to := m.from, m.to
		if format < m.since {
			from, to = to, from
		}
		if len(path) >= len(from) && slices.Equal(path[:len(from)], from) {
			return slices.Concat(to, path[len(from):])
		}
	}
	return path
}

// inCRI is place for a path below the CRI plugin of format 2.
func inCRI(t table, keys ...string) []string { return place(t, inPlugin(criV2, keys...)) }

// convert returns the settings as they are written in the format of like.
func convert(settings, like table) table {
	converted := table{}
	folders := inCRI(like, "cni", "bin_dirs")
	_, listsFolders := lookup[[]any](like, folders...)
	folder := inCRI(like, "cni", "bin_dir")
	own, _ := lookup[string](like, folder...)
	walk(settings, func(path []string, value any) {
		path = place(like, path)
		// Containerd 2.1 made a list of it, and refuses both at once.
		if slices.Equal(path, folder) && listsFolders && own == "" {
			path, value = folders, []any{value}
		}
		put(converted, value, path...)
	})
	return converted
}
