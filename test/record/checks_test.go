//go:build linux

package record

import (
	"fmt"
	"slices"
	"strings"
)

// differences says how the node is not what the config asks for. It passes over what has drifted.
func (m *model) differences(s settings) (all []string) {
	differs := func(path string, same bool) {
		if !same && !m.drifted[path] {
			all = append(all, fmt.Sprint(path, " is ", m.disk[path]))
		}
	}
	holdsSecret := func(path string, name secretName) bool {
		return strings.Contains(m.disk[path].Content, "planted"+name.use+string(name.from))
	}
	wanted := map[string]bool{}
	for _, file := range s.Files {
		path := realPath(file.Path)
		wanted[path] = true
		differs(path, m.disk[path].Mode == file.Mode &&
			(file.Secret == "" && m.disk[path].Content == file.Content || holdsSecret(path, file.secret())))
	}
	for _, path := range filePaths {
		if path = realPath(path); !wanted[path] && !m.forgetful {
			differs(path, m.isForeign(path) || m.disk[path].Mode.IsDir())
		}
	}
	if s.Cloud != "" {
		differs(azureJSON, holdsSecret(azureJSON, s.cloudSecret()))
	} else if !m.forgetful {
		differs(azureJSON, m.isForeign(azureJSON))
	}
	if s.Sandbox != "" {
		differs(containerdConfig, strings.Contains(m.disk[containerdConfig].Content, s.Sandbox))
	} else if !m.forgetful {
		differs(containerdConfig, !strings.Contains(m.disk[containerdConfig].Content, "example.com/pause"))
	}
	if !m.drifted[kubeletFlags] {
		differs(kubeletConfig, maxPodsIn(m.disk[kubeletFlags].Content+m.disk[kubeletConfig].Content) == s.MaxPods)
	}
	if kubelet := m.node.services["kubelet"]; !kubelet.Running || m.node.maxPods != s.MaxPods {
		all = append(all, fmt.Sprintf("kubelet read maxPods %d; running: %t", m.node.maxPods, kubelet.Running))
	}
	if now := m.node.sysctls[sysctlKey]; s.Sysctl != "" && now != s.Sysctl {
		all = append(all, sysctlKey+" is "+now)
	}
	return all
}

// isForeign reports whether the path has what it would have without the agent.
func (m *model) isForeign(path string) bool {
	found := m.disk[path]
	return found == m.first[path] || slices.Contains(m.otherVersions[path], found) ||
		path == azureJSON && !found.exists() && m.forgotCloud
}

// mustBeOn fails unless the node is wholly on one of the configs, and keeps those that it is on.
func (m *model) mustBeOn(configs ...settings) {
	m.t.Helper()
	var reasons []string
	m.on = nil
	for _, s := range configs {
		if differences := m.differences(s); differences == nil {
			m.on = append(m.on, s)
		} else {
			reasons = append(reasons, fmt.Sprintf("%+v: %s", s, strings.Join(differences, "; ")))
		}
	}
	if m.on == nil {
		m.t.Fatalf("the node is on none of these:\n%s", strings.Join(reasons, "\n"))
	}
}

// checkNothingLost allows the one loss that is meant: a pool without cloud credentials keeps no old azure.json.
func (m *model) checkNothingLost(before tree) {
	m.t.Helper()
	for mark, path := range m.marks {
		if was := before.copiesOf(mark); len(was) > 0 && len(m.disk.copiesOf(mark)) == 0 &&
			(path != azureJSON || !m.forgotCloud) {
			m.t.Fatalf("%s, which someone put in %s, is gone; it was in %v", mark, path, was)
		}
	}
}

// checkEditsAreNamed is for those that the command has taken from their places.
func (m *model) checkEditsAreNamed(before tree, said string) {
	m.t.Helper()
	isKept := func(path string) bool { return within(path, editsDir) }
	isNamed := func(path string) bool { return strings.Contains(said, path) }
	for mark, path := range m.marks {
		now := m.disk.copiesOf(mark)
		moved := strings.Contains(before[path].Content, mark) && len(now) > 0 && isKept(now[0]) && isKept(now[len(now)-1])
		if moved && !slices.ContainsFunc(now, isNamed) {
			m.t.Fatalf("nothing says that the edit of %s is kept as %v", path, now)
		}
	}
}

func (m *model) checkNothingLeaked(before tree, said string) {
	m.t.Helper()
	if strings.Contains(said, m.node.keyLine) {
		m.t.Fatalf("the private key is in the output: %s", said)
	}
	isPublic := func(path string) bool { return !within(path, stateDir) && before[path].Mode&0o004 != 0 }
	for _, value := range m.everPlanted() {
		if value.isIn(said) && (!m.hasOrphans || !slices.ContainsFunc(before.holders(value.isIn), isPublic)) {
			m.t.Fatalf("%s is in the output: %s", value.token(), said)
		}
		if m.retired[value] {
			m.mustBeGone(value.token(), value.isIn)
		}
	}
}

func (m *model) mustBeGone(what string, isIn func(string) bool) {
	m.t.Helper()
	// Without the history, nothing tells a secret in an edited file from the edit.
	holders := slices.DeleteFunc(m.disk.holders(isIn), func(path string) bool {
		return m.forgetful || m.lostHistory && within(path, editsDir)
	})
	if len(holders) > 0 {
		m.t.Fatalf("%s is still in %v", what, holders)
	}
}

// checkSecretsAreCurrent is for a node on the latest config. The daemon has not seen a rotated variable.
func (m *model) checkSecretsAreCurrent(byDaemon bool) {
	m.t.Helper()
	isInUse := func(path string) bool { return !within(path, stateDir) }
	for _, value := range m.everPlanted() {
		wanted, latest := slices.Contains(m.config.secrets(), value.secretName), value == m.current(value.secretName)
		switch {
		case wanted && byDaemon && value.from == fromEnv:
		case !wanted || !latest:
			m.mustBeGone(value.token(), value.isIn)
			m.retired[value] = !latest && value.from == inline
		case len(m.drifted) == 0 && !slices.ContainsFunc(m.disk.holders(value.isIn), isInUse):
			m.t.Fatalf("%s is not in place", value.token())
		}
	}
}

func (m *model) checkReset() {
	m.t.Helper()
	for _, path := range slices.Concat(m.first.paths(), m.disk.paths()) {
		found := m.disk[path]
		switch {
		case path == stateDir || path == stateDir+"/lock" || within(path, editsDir) || m.isForeign(path):
		case m.lostIndex && found.Mode.IsDir() && !within(path, stateDir):
		case m.forgetful && !within(path, stateDir):
		default:
			m.t.Fatalf("after the reset %s is %v, and at first it was %v", path, found, m.first[path])
		}
	}
	for _, value := range m.everPlanted() {
		m.mustBeGone(value.token(), value.isIn)
	}
	m.mustBeGone("the private key", func(content string) bool { return strings.Contains(content, m.node.keyLine) })
	if m.node.services["kubelet"].Running {
		m.t.Fatalf("kubelet runs after the reset")
	}
}
