package cse

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// shellAlphabet can spell no path, redirection, keyword, builtin or function, so no text in it does harm in bash.
const shellAlphabet = "aZ=,[]*?!#~%@ \t\n'\"\\$`&;|"

// Bash is the oracle: a value that the agent accepts is the value that the script would have had.
func FuzzSavedValueAgreesWithBash(f *testing.F) {
	for _, value := range []string{`a`, `'a"\$'`, `"a\"\$\Z"`, `a\ Z`, "a\\\nZ", "\"a\\\nZ\"", `[a=,Z]`, `a#Z #a`, `~a`,
		`a; Z=a`, `a; a|$[@]`, `a$`, `\`, `a Z]=[`, `a Z,=[a`, " #a\\\nZ=a",
		`\\\`, `\\\` + "\n,", `"\\\` + "\n" + `"`,
		"$\\\n$", "$\\\na", "a$\\\n\\\nZ", "\"$\\\na\"", "$\\\n'a'", "$\\\n\"a\"", "$\\\n[a]", "'$\\\na'"} {
		f.Add(value)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, value string) {
		text := "KEY=" + strings.Map(func(r rune) rune {
			if strings.ContainsRune(shellAlphabet, r) {
				return r
			}
			return rune(shellAlphabet[int(r)%len(shellAlphabet)])
		}, value) + "\n"
		got, err := readSaved(text, "KEY")
		if err != nil {
			return
		}
		// A subshell that fails runs the trap too, so each answer says whose it is.
		const printAtExit = `trap 'printf "<%s>%s<" $BASHPID "$KEY"' EXIT`
		bash := exec.Command("bash", "--norc", "--restricted", "-c", printAtExit+"\n"+text)
		// The agent keeps a tilde, which many client secrets hold.
		bash.Dir, bash.Env = dir, []string{"PATH=" + dir, "HOME=~"}
		answers, err := bash.Output()
		if bash.ProcessState == nil {
			t.Fatal(err)
		}
		if !strings.Contains(string(answers), fmt.Sprintf("<%d>%s<", bash.ProcessState.Pid(), got["KEY"])) {
			t.Errorf("%q is read as %q, and by bash as %q (%v)", text, got["KEY"], answers, err)
		}
	})
}
