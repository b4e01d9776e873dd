//go:build linux

package scenarios

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

func TestRecord(t *testing.T) {
	t.Parallel()
	sideBySide(t, map[string]func(*daemonFolder){
		"an original keeps its attributes":       (*daemonFolder).testAttributes,
		"a reset takes a half-written secret":    (*daemonFolder).testHalfWrittenSecret,
		"revisions are listed and chosen":        (*daemonFolder).testRevisions,
		"two nodes name a revision alike":        (*daemonFolder).testSameRevision,
		"a rotation reaches a rolled-back node":  (*daemonFolder).testRotationAfterRollback,
		"a failed change keeps its new secret":   (*daemonFolder).testRotationWithFailedChange,
		"a rollback works while IMDS is down":    rollbackDuring(func(a azure, f standin.Fault) { a.imds.Fail(f) }),
		"a rollback works while a vault is down": rollbackDuring(func(a azure, f standin.Fault) { a.vault.Fail(f) }),
	})
}

func (f *daemonFolder) testAttributes() {
	const name, attribute = "node/etc/x.conf", "user.label"
	f.save(name, "original")
	err := unix.Setxattr(f.path(name), attribute, []byte("kept"), 0)
	if errors.Is(err, unix.ENOTSUP) {
		lab.Unavailable(f.t, "needs extended attributes in %s", f.dir)
	}
	f.must(err)
	for _, files := range []string{"files: [{path: /etc/x.conf, content: ours}]", ""} {
		f.save(defaultConfig, f.config(31, false)+files)
		f.succeed(f.provision())
	}
	value := make([]byte, len("kept"))
	_, err = unix.Getxattr(f.path(name), attribute, value)
	f.must(err)
	f.same("the file", []string{f.contents("node/etc")["/x.conf"], string(value)}, "[-rw------- original kept]")
}

func (f *daemonFolder) testHalfWrittenSecret() {
	const name = "node/etc/x.conf"
	f.save(name, "original")
	f.save("node.yaml", f.config(31, false)+"files: [{path: /etc/x.conf, secret: planted-file}]")
	temporary := f.killBeforeRename(f.provision("--config", "node.yaml"), name)
	f.same("the temporary file", f.read(f.t, temporary), "planted-file")
	f.succeed(f.command("reset", "--yes"))
	f.expectNowhere("node", "planted")
	f.same("the file", f.read(f.t, name), "original")
}

func (f *daemonFolder) testRevisions() {
	f.expect(f.exits(0, f.command("rollback", "--list")), "no run has succeeded")
	names := map[int]string{}
	for _, maxPods := range []int{31, 32, 33} {
		f.save(defaultConfig, f.config(maxPods, false))
		names[maxPods] = reportOf(f.t, f.provision(), 0).Revision
	}
	expectOn := func(maxPods int, flag string) {
		f.t.Helper()
		f.expect(f.read(f.t, kubeletFlags), flag)
		f.expect(f.status(), names[maxPods])
		f.same("the status", reportOf(f.t, f.command("status"), 0).Revision, names[maxPods])
		var listed []string
		for _, revision := range f.revisions() {
			listed = append(listed, revision.Name)
			f.same(revision.Name+" is in effect", revision.InEffect, revision.Name == names[maxPods])
			f.same(revision.Name+" has no time", revision.AppliedAt.IsZero(), false)
		}
		f.same("the list", listed, []string{names[33], names[32], names[31]})
		text := f.exits(0, f.command("rollback", "--list"))
		inEffect := regexp.MustCompile(`(?m)^([0-9a-f]{10})  applied \S+  in effect$`).ReplaceAllString(text, "[$1]")
		f.expect(inEffect, "["+names[maxPods]+"]")
		f.same("the lines", strings.Count(text, "\n"), 3)
	}
	expectOn(33, "--max-pods=33")
	f.same("the report", reportOf(f.t, f.command("rollback", "--to", names[31]), 0).Revision, names[31])
	expectOn(31, "--max-pods=31")
	f.succeed(f.command("rollback", "--to", names[33]))
	expectOn(33, "--max-pods=33")
	f.expect(f.exits(2, f.command("rollback", "--to", "0123456789")), `no revision "0123456789" is kept`)
	expectOn(33, "--max-pods=33")
}

func (f *daemonFolder) testSameRevision() {
	revisionOf := func(vm, address, more string) string {
		node, keys := newFolder(f.t), keyFiles(f.t, "", strings.ToLower(vm))
		for name, content := range keys {
			node.save("node/etc/pool/"+name, content)
		}
		node.save("imds.json", string(standin.NewVM(vm, address).Document()))
		node.save(defaultConfig, strings.ReplaceAll(baseConfig, "file: ", "file: /etc/pool/")+
			"cloudProvider: {config: {aadClientId: id, aadClientSecret: planted-"+vm+"}}\n"+more)
		return reportOf(f.t, node.provision(), 0).Revision
	}
	first := revisionOf("VM1", "10.240.0.4", "")
	f.same("another node's revision", revisionOf("VM2", "10.240.0.5", ""), first)
	f.same("another config has it too", revisionOf("VM1", "10.240.0.4", "node: {labels: {a: b}}") == first, false)
}

func (f *daemonFolder) testRotationAfterRollback() {
	azure := f.newAzure()
	f.save(fragment, azure.layer)
	f.save(defaultConfig, f.config(31, false))
	f.start()
	f.save(defaultConfig, f.config(1, false))
	f.untilHolds(kubeletFlags, "--max-pods=1 ")
	f.succeed(f.command("rollback"))
	azure.vault.SetSecret("client", "planted-2")
	f.resync()
	f.untilHolds(azureJSON, "planted-2")
	f.untilQuiet()
	f.expect(f.read(f.t, kubeletFlags), "--max-pods=31")
	f.expect(f.status(), "is not tried again")
	f.expectNowhere("node", "planted-1")
}

func (f *daemonFolder) testRotationWithFailedChange() {
	f.save(defaultConfig, f.config(31, false))
	f.succeed(f.provision())
	f.must(os.Mkdir(f.path("node/etc/in-the-way"), 0o755))
	f.save("secret", "planted-2")
	f.save(defaultConfig, f.config(1, false)+"files: [{path: /etc/in-the-way}]")
	f.same("it is rolled back", reportOf(f.t, f.provision(), 70).RolledBack, true)
	f.expect(f.read(f.t, kubeletFlags), "--max-pods=31")
	f.expect(f.read(f.t, azureJSON), "planted-2")
}

func rollbackDuring(outage func(azure, standin.Fault)) func(*daemonFolder) {
	return func(f *daemonFolder) {
		azure := f.newAzure()
		f.save(fragment, azure.layer)
		for _, maxPods := range []int{31, 32} {
			f.save(defaultConfig, f.config(maxPods, false))
			f.succeed(f.command("run"))
		}
		outage(azure, standin.Fault{Status: 503, Times: standin.Forever})
		f.succeed(f.command("rollback"))
		f.expect(f.read(f.t, kubeletFlags), "--max-pods=31")
		f.expect(f.read(f.t, azureJSON), "planted-1")
	}
}
