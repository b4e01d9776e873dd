//go:build linux

package record

import (
	"slices"
	"strings"
	"testing"
)

var wholeRecord = slices.Concat(copiesOf(index), copiesOf(history))

func with(files ...fileSetting) *settings {
	return &settings{MaxPods: 30, Cloud: inline, Files: files}
}

func plain(path string) fileSetting { return fileSetting{Path: path, Content: "one\n", Mode: 0o644} }

func hidden(path string) fileSetting { return fileSetting{Path: path, Mode: 0o644, Secret: inline} }

var withMotd = image{Files: []edit{{Path: "/etc/motd", Kind: labelled, Mode: 0o640}}}

func playAll(t *testing.T, p *pool, start image, all ...step) *model {
	t.Helper()
	m := newModel(t, p, start)
	for _, s := range all {
		m.play(s)
	}
	return m
}

// atEveryKill plays the steps once for each change that the one in the middle makes, and kills it there.
func atEveryKill(t *testing.T, start image, before, killed step, after ...step) {
	t.Helper()
	p := newPool(t)
	for killed.KillAt = 1; ; killed.KillAt++ {
		m := playAll(t, p, start, before)
		if !m.play(killed) {
			return
		}
		for _, s := range after {
			m.play(s)
		}
	}
}

func TestADryResetDoesNotRestartTheKubeletThatItStopped(t *testing.T) {
	playAll(t, newPool(t), image{}, step{Command: run}, step{Command: reset})
}

func TestOriginalsOutlastTheDeletionOfEveryDocument(t *testing.T) {
	m := playAll(t, newPool(t), withMotd, step{Config: with(plain("/etc/motd")), Command: run},
		step{Damage: &damage{Copies: wholeRecord, Kind: unlink}, Command: reset})
	if !m.disk[layout.Paths.ClientKey].exists() {
		t.Errorf("a reset with no record must change nothing")
	}
	m.play(step{Command: run})
	// With that, the record is whole again, and the reset is held to all of its promises.
	m.forgetful = false
	m.play(step{Command: reset})
}

func TestTheDeletionOfTheHistoryIsAnnounced(t *testing.T) {
	playAll(t, newPool(t), image{}, step{Command: run},
		step{Damage: &damage{Copies: copiesOf(history), Kind: unlink}, Command: run})
}

func TestARepairThatRebuildsTheIndexSaysSo(t *testing.T) {
	m := playAll(t, newPool(t), image{}, step{Command: run},
		step{Damage: &damage{Copies: copiesOf(index), Kind: truncate}, Command: repair})
	if log := m.node.log.String(); !strings.Contains(log, "state.json is corrupt") {
		t.Errorf("the log is %s", log)
	}
}

func TestALostRecordShowsNoSecretInADiff(t *testing.T) {
	for _, start := range []image{{}, withMotd} {
		playAll(t, newPool(t), start, step{Config: with(hidden("/etc/motd")), Command: run},
			step{Damage: &damage{Copies: wholeRecord, Kind: truncate}}, step{Config: with(plain("/etc/motd")), Command: run})
	}
}

func TestTheDaemonFinishesTheChangeOfAFileToAFolder(t *testing.T) {
	atEveryKill(t, image{}, step{Config: with(plain(fileOrFolder)), Command: run},
		step{Config: with(plain(fileOrFolder + "/b")), Command: run}, step{Command: follow})
}

func TestAKillLeavesNoStrayOriginalToBeLost(t *testing.T) {
	atEveryKill(t, withMotd, step{Command: run}, step{Config: with(plain("/etc/motd")), Command: run},
		step{Edit: &edit{Path: "/etc/motd", Kind: replace, Mode: 0o644}, Command: reset})
}

func TestAKillLeavesNoSecretInATemporaryFile(t *testing.T) {
	atEveryKill(t, image{}, step{Command: run}, step{Config: with(hidden("/etc/motd")), Command: run},
		step{Config: with(), Command: run})
}

func TestASecretThatOnlyAKilledRunKnewIsMaskedInAnEdit(t *testing.T) {
	atEveryKill(t, image{}, step{Command: run}, step{Rotate: true, Command: run},
		step{Command: run, Only: []string{"files"}}, step{Edit: &edit{Path: azureJSON, Kind: appendTo}},
		step{Rotate: true, Command: run})
}

func TestTheDaemonUndoesAKilledChangeWhoseConfigIsNoLongerValid(t *testing.T) {
	atEveryKill(t, image{}, step{Command: run}, step{Config: &settings{MaxPods: 40, Cloud: inline}, Command: run},
		step{Config: &settings{Flaw: invalid}, Command: follow})
}

func TestASecretIsMaskedInAnEditWhicheverWayItsPathIsSpelled(t *testing.T) {
	blocked := image{Files: []edit{{Path: "/etc/motd", Kind: folderInPlace}}}
	playAll(t, newPool(t), blocked, step{Config: with(hidden("/usr/lib/x.conf")), Command: run},
		step{Config: with(plain("/lib/x.conf"), plain("/etc/motd")), Command: run},
		step{Edit: &edit{Path: "/usr/lib/x.conf", Kind: appendTo}}, step{Config: with(), Command: run})
}

func TestAnIndexLostDuringAChangeShowsNoSecretInADiff(t *testing.T) {
	public := step{Config: with(plain("/etc/motd")), Command: run}
	atEveryKill(t, image{}, public, step{Config: with(hidden("/etc/motd")), Command: run},
		step{Damage: &damage{Copies: copiesOf(index), Kind: unlink}}, public)
}
