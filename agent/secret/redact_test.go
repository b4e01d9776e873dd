package secret

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func knowing(secrets ...string) *index {
	x := newIndex()
	for _, secret := range secrets {
		x.remember(secret)
	}
	return x
}

func draw(random *rand.Rand, alphabet string, length int) string {
	letters, drawn := []rune(alphabet), make([]rune, length)
	for i := range drawn {
		drawn[i] = letters[random.IntN(len(letters))]
	}
	return string(drawn)
}

func TestWhatAFileHidesAndWhatItLeaves(t *testing.T) {
	for file, c := range map[string]struct{ hidden, shown []string }{
		"first line\r\n  second line\r\ntrue\r\n": {[]string{"first line", "second line"}, []string{"true", "line"}},
		"[Service]\nUser=kubelet\nExecStart=/usr/bin/env\nPIN=42\nexport PASSWORD=\"swordfish\" # old\n": {
			[]string{"PIN=42", "swordfish", "User=kubelet"}, []string{"[Service]", "42", "kubelet", "/usr/bin/env"},
		},
		"-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIB\nAgIUb0==\n-----END CERTIFICATE-----\n": {
			[]string{"MIIBszCCAVmgAwIB", "AgIUb0=="}, []string{"-----BEGIN CERTIFICATE-----"},
		},
		"apiVersion: v1\nkind: Secret\nmetadata:\n  namespace: kube-system\ndata:\n  a: |\n    x1y2z3\n  b: 0071234 # c": {
			[]string{"x1y2z3", "0071234"}, []string{"apiVersion: v1", "kind: Secret", "metadata:", "kube-system"},
		},
		`{"pin":"42","on":true,"logins":[{"id":"\u0041BC123"}],"spare":["x1y2z3"]}`: {
			[]string{`"pin":"42"`, "pin=42", "ABC123", "x1y2z3"}, []string{"true", "logins"},
		},
		"[db]\npassword = two words\n":    {[]string{"two words"}, []string{"password"}},
		"Account=acc0unt;Key=x1y2z3==;On": {[]string{"x1y2z3==", "acc0unt"}, []string{"Account"}},
		"A=b":                             {[]string{"A=b"}, []string{"b"}},
	} {
		x := knowing(file)
		for _, text := range c.hidden {
			if got := x.redact("<" + text + ">"); got != "<"+Mask+">" {
				t.Errorf("knowing %q, %q is shown as %q", file, text, got)
			}
		}
		for _, text := range c.shown {
			if got := x.redact(text); got != text {
				t.Errorf("knowing %q, %q became %q", file, text, got)
			}
		}
	}
}

// With two letters, secrets overlap in every way.
func TestExactlyTheBytesOfSecretsAreHidden(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		secrets := make([]string, 1+random.IntN(8))
		for i := range secrets {
			secrets[i] = draw(random, "01", shortestAlone+random.IntN(4))
		}
		text := draw(random, "01", 60)
		want := []byte(text)
		for i := range text {
			for _, secret := range secrets {
				if strings.HasPrefix(text[i:], secret) {
					copy(want[i:], strings.Repeat(" ", len(secret)))
				}
			}
		}
		got := knowing(secrets...).redact(text)
		if !slices.Equal(strings.Fields(strings.ReplaceAll(got, Mask, " ")), strings.Fields(string(want))) {
			t.Fatalf("knowing %q, %q became %q, want %q", secrets, text, got, want)
		}
	}
}

// Only the values have digits, so any digit in the output is a leak.
const (
	digits  = "0123456789"
	awkward = digits + digits + digits + " '\"\\$`#=:;,*é\t"
)

func TestNoShellTracesAValue(t *testing.T) {
	quotings := []func(string) string{
		func(value string) string { return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'" },
		func(value string) string {
			return `"` + strings.NewReplacer(`"`, `\"`, `\`, `\\`, "$", `\$`, "`", "\\`").Replace(value) + `"`
		},
		func(value string) string { return `\` + strings.Join(strings.Split(value, ""), `\`) },
	}
	random := rand.New(rand.NewPCG(2, 2))
	for _, shell := range [][]string{{"sh", "C"}, {"bash", "C"}, {"bash", "C.UTF-8"}} {
		if _, err := exec.LookPath(shell[0]); err != nil {
			t.Skip(err)
		}
		var file strings.Builder
		for range 300 {
			fmt.Fprintf(&file, "%s%s=%s%s",
				[]string{"", "export ", "  "}[random.IntN(3)], "V"+draw(random, "ABCDEFGH", 4),
				quotings[random.IntN(3)](draw(random, awkward, 1+random.IntN(12))),
				[]string{"\n", "\r\n", " # note\n", "; "}[random.IntN(4)])
		}
		path := filepath.Join(t.TempDir(), "env")
		if err := os.WriteFile(path, []byte(file.String()), 0o600); err != nil {
			t.Fatal(err)
		}
		hook := exec.CommandContext(t.Context(), shell[0], "-exc", ". ./env; false")
		hook.Dir, hook.Env = filepath.Dir(path), []string{"LC_ALL=" + shell[1]}
		trace, _ := hook.CombinedOutput()
		if !strings.HasSuffix(string(trace), "+ false\n") {
			t.Fatalf("%s did not read the file: %s", shell, trace)
		}
		for line := range strings.Lines(knowing(file.String()).redact(string(trace))) {
			if strings.ContainsAny(line, digits) {
				t.Errorf("%s shows %q", shell, line)
			}
		}
	}
}

func TestNoValueOrLineOfJSONShows(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 300 {
		first, second := "0"+draw(random, awkward, 6)+"0", "1"+draw(random, awkward, 6)+"1"
		document := map[string][]string{"list": {first + "\n" + second}}
		compact, _ := json.Marshal(document)
		indented, _ := json.MarshalIndent(document, "", "\t")
		for _, file := range [][]byte{compact, indented} {
			output := fmt.Sprintf("%s, %q and %s", first, second, compact)
			if got := knowing(string(file)).redact(output); strings.ContainsAny(got, digits) {
				t.Fatalf("knowing %s, shown is %s", file, got)
			}
		}
	}
}

func TestManySecretsCostNoMoreEachAndNothingTwice(t *testing.T) {
	x, count := newIndex(), 0
	learn := func() {
		count++
		login := fmt.Sprintf("password-%06d", count)
		if x.remember(login); x.redact(login) != Mask {
			t.Fatalf("%s is shown", login)
		}
	}
	early := testing.AllocsPerRun(100, learn)
	for range 5000 {
		learn()
	}
	if late := testing.AllocsPerRun(100, learn); late > 2*early || len(x.lengths["pas"]) != 1 {
		t.Errorf("%v allocations for an early secret, %v for a late one, and %v to try", early, late, x.lengths["pas"])
	}
	size := len(x.secrets) + len(x.hidden)
	for count = 0; count < 5000; {
		learn()
	}
	if again := len(x.secrets) + len(x.hidden); again != size {
		t.Errorf("the same secrets grew the index from %d to %d", size, again)
	}
}
