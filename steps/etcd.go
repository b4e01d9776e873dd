package steps

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/etcd"
)

const (
	stepEtcd = "etcd"

	etcdService = "etcd"
	etcdUser    = "etcd"
	etcdCAFile  = "etcd-ca.crt"
	etcdDropIn  = host.UnitDir + "/etcd.service.d/91-azure-node-agent-member.conf"
)

var etcdBinaries = []string{"/usr/local/bin/etcd", "/usr/bin/etcd", "/opt/bin/etcd"}

func etcdStep() step {
	return step{
		name:    stepEtcd,
		summary: "Run this node's etcd member, and wait until etcd is healthy",
		needs:   []string{stepControlPlaneKeys},
		before:  []string{stepKubelet},
		plan:    onControlPlane(planEtcd),
	}
}

func planEtcd(ctx context.Context, in *inputs) (resource.Plan, error) {
	cluster := in.Config.ControlPlane.Etcd
	if !cluster.IsLocal() && !cluster.IsExternal() {
		return resource.Skip("controlPlane.etcd has neither members nor endpoints"), nil
	}
	healthy := resource.Check{Name: "etcd is healthy", Run: in.awaitEtcd}
	if cluster.IsExternal() {
		return resource.Plan{Reason: "external, at " + strings.Join(cluster.Endpoints, ", "), Resources: []resource.Resource{healthy}}, nil
	}
	member, err := in.etcdMember(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	plan := resource.Plan{Reason: fmt.Sprintf("%s, index %d of %d members", member.Name, member.Index, len(cluster.Members))}
	define := defineEtcd
	if cluster.Unmanaged {
		define = adoptEtcd
	}
	if err := define(ctx, in, member, &plan); err != nil {
		return resource.Plan{}, err
	}
	if !in.etcdOwns(member.DataDir()) {
		plan.Add(claimEtcdData(member.DataDir()))
	}
	plan.Add(resource.Service{Name: etcdService, Code: fault.EtcdStart}, healthy)
	return plan, nil
}

func defineEtcd(ctx context.Context, in *inputs, member etcd.Member, plan *resource.Plan) error {
	keys, err := in.controlPlaneKeys(ctx)
	if err != nil {
		return err
	}
	candidates := etcdBinaries
	if path := in.Config.ControlPlane.Etcd.Path; path != "" {
		candidates = []string{path}
	}
	installed := slices.IndexFunc(candidates, in.Host.Exists)
	if installed < 0 && in.Host.Live() {
		return fault.New(fault.EtcdStart, "there is no etcd at %s", strings.Join(candidates, " or ")).
			Fix("install it in the image, or set controlPlane.etcd.path")
	}
	program := host.Program{
		Name: etcdService, Description: "etcd", Binary: candidates[max(installed, 0)],
		Args: member.Args(etcd.Files{
			CA: in.certPath(etcdCAFile), ServerCert: in.certPath("etcdserver.crt"), ServerKey: in.certPath("etcdserver.key"),
			PeerCert: in.certPath(keys.peerName + ".crt"), PeerKey: in.certPath(keys.peerName + ".key"),
		}),
	}
	for _, file := range in.Host.ServiceFiles(program) {
		plan.Add(resource.File{Path: file.Path, Content: file.Content, Mode: 0o644, Restarts: []string{etcdService}})
	}
	unit := settingsFile(etcdDropIn,
		"[Unit]",
		"Wants=network-online.target",
		"After=network-online.target",
		fmt.Sprintf("RequiresMountsFor=%q", escapeSpecifiers(member.DataDir())),
		"",
		"[Service]",
		"# Etcd reports ready only once it has a quorum, which no start or boot should wait for.",
		"Type=simple",
		"User="+etcdUser,
		"# Etcd refuses a flag that a package's unit also sets as a variable.",
		"Environment=",
		"LimitNOFILE=65536",
	)
	unit.Restarts = []string{etcdService}
	plan.Add(unit)
	return nil
}

// adoptEtcd leaves the service's definition to the image, or to aks-engine's scripts.
func adoptEtcd(_ context.Context, in *inputs, member etcd.Member, plan *resource.Plan) error {
	// Such a unit starts only once there is a quorum, and systemd would wait just 90 s for the other members.
	plan.Add(settingsFile(etcdDropIn, "[Service]", fmt.Sprintf("TimeoutStartSec=%.0f", max(in.controlPlaneTimeout(), time.Second).Seconds())))
	for _, script := range []struct {
		path string
		code func(error) fault.Code
	}{
		{"/opt/azure/containers/setup-etcd.sh", setupExitCode},
		{"/opt/azure/containers/mountetcd.sh", func(error) fault.Code { return fault.EtcdVolume }},
	} {
		content, err := in.Host.Files.ReadFile(script.path)
		if !in.Host.Exists(script.path) {
			continue
		} else if err != nil {
			return fault.Default(fault.EtcdConfig, err)
		}
		plan.Add(resource.Action{Name: script.path, Once: fmt.Sprintln(member.Name, member.Address, string(content)), Run: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, in.controlPlaneTimeout())
			defer cancel()
			if err := host.RunTool(ctx, script.path); err != nil {
				return fault.New(script.code(err), "%w", err).Fix("correct what the script reports, and run again")
			}
			return nil
		}})
	}
	return nil
}

// setupExitCode passes the script's status on, as aks-engine does, unless the agent gives that
// number another meaning.
func setupExitCode(err error) fault.Code {
	if exit := new(exec.ExitError); errors.As(err, &exit) && exit.ExitCode() > int(fault.ChangesPending) {
		return fault.Code(exit.ExitCode())
	}
	return fault.EtcdConfig
}

func (in *inputs) etcdOwns(dir string) bool {
	if !in.Host.Live() {
		return false
	}
	account, userErr := host.ShadowAccounts{}.Lookup(etcdUser)
	top, topErr := in.Host.Files.Stat(dir)
	data, dataErr := in.Host.Files.Stat(dir + "/member")
	return userErr == nil && topErr == nil && top.UID == account.UID && (dataErr != nil || data.UID == account.UID)
}

// claimEtcdData is an action, not a directory, so that the engine never counts the data as its own.
func claimEtcdData(dir string) resource.Action {
	return resource.Action{Name: "give " + dir + " to " + etcdUser, Run: func(context.Context) error {
		account, err := host.ShadowAccounts{}.Lookup(etcdUser)
		if err == nil {
			err = etcd.ClaimDataDir(dir, account.UID, account.GID)
		}
		if err != nil {
			return fault.New(fault.EtcdVolume, "cannot prepare etcd's data folder: %w", err).
				Fix("mount etcd's disk there, or set controlPlane.etcd.dataDir to a folder of its own")
		}
		return nil
	}}
}

func (in *inputs) etcdMember(ctx context.Context) (etcd.Member, error) {
	node, err := in.node(ctx)
	if err != nil {
		return etcd.Member{}, err
	}
	member, err := etcd.Find(in.Config.ControlPlane.Etcd, node.name, node.ips)
	if err != nil {
		return member, in.configError(config.Field{"controlPlane", "etcd", "members"}, "%v", err)
	}
	return member, nil
}

func (in *inputs) etcdClient(ctx context.Context) (*etcd.Client, error) {
	keys, err := in.controlPlaneKeys(ctx)
	if err != nil {
		return nil, err
	}
	cluster := in.Config.ControlPlane.Etcd
	roots, endpoints := x509.NewCertPool(), cluster.Endpoints
	if cluster.IsLocal() {
		member, err := in.etcdMember(ctx)
		if err != nil {
			return nil, err
		}
		endpoints = []string{member.ClientURL()}
	} else if system, err := x509.SystemCertPool(); err == nil && !cluster.CA.IsSet() {
		roots = system
	}
	roots.AppendCertsFromPEM(keys.etcdCA)
	return etcd.NewClient(endpoints, &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{keys.etcdClient.parsed}}), nil
}

// etcdCanAnswer is false under --root, and in a dry run on a node whose member has yet to start.
func (in *inputs) etcdCanAnswer(ctx context.Context) bool {
	cluster := in.Config.ControlPlane.Etcd
	if !in.Host.Live() || !cluster.IsLocal() {
		return in.Host.Live() && cluster.IsExternal()
	}
	status, err := in.Host.Services.Status(ctx, etcdService)
	return err == nil && status.Running
}
