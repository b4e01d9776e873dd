package cse

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"azure-node-agent/agent/fault"
)

const (
	oddSecret = `x"y\z$w&v`
	pairs     = `EMPTY= LIST=["YQ==","Yg=="]  SECRET='` + oddSecret + `' TAGS=a=b,c=d`
	extension = `echo $(date),$(hostname); retry() { r=$1; timeout $r ${@}; }; PROBE_FAILED=50; retry 50 nc -vz ` +
		`example.com 443 || exit $PROBE_FAILED; ` +
		`for i in $(seq 1 1200); do grep -Fq "EOF" /opt/azure/containers/provision.sh && break; if [ $i -eq 1200 ]; ` +
		`then exit 100; else sleep 1; fi; done; ` +
		pairs + ` /usr/bin/nohup /bin/bash -c "/bin/bash /opt/azure/containers/provision.sh >> ` +
		`/var/log/azure/cluster-provision.log 2>&1 &"`
)

// readSaved returns the named variables of a saved file, and the error of parsing or reading them.
func readSaved(text string, names ...string) (map[string]string, error) {
	vars, err := Variables{}.WithSaved("saved", []byte(text))
	if err != nil {
		return nil, err
	}
	r, values := newReader(vars), map[string]string{}
	for _, name := range names {
		if r.has(name) {
			values[name] = r.text(name)
		}
	}
	return values, r.findings.Err()
}

func savedForms() map[string]string {
	lines := strings.Join(strings.Fields(pairs), "\n") + "\n"
	each := func(prefix string) string { return prefix + strings.Join(strings.Fields(pairs), "\n"+prefix) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian,
		unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(lines, "\n", "\r\n"))
	quoted := string(textSetting(extension).JSON)
	return map[string]string{
		"one line":           pairs,
		"a pair a line":      lines,
		"comments":           "#!/bin/bash\n# pool1\n\n" + strings.ReplaceAll(lines, "\n", " # noted\n"),
		"a line left out":    "# C:\\k\\\n" + strings.ReplaceAll(lines, "\n", " \\\n  # OLD=1 \\\n  "),
		"an export left out": "export " + strings.ReplaceAll(lines, "\n", " \\\n  # OLD=1 \\\n  "),
		"other commands":     "echo `date` \"`hostname`\"\n" + lines,
		"export":             each("export "),
		"declare -x":         each("declare -x "),
		"semicolons":         strings.Join(strings.Fields(pairs), "; "),
		"CRLF":               strings.ReplaceAll(lines, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(lines, "\n", "\r"),
		"BOM":                "\ufeff" + lines,
		"UTF-16":             utf16,
		"continued lines":    strings.ReplaceAll(lines, "\n", " \\\r\n  ") + "/bin/bash provision.sh",
		"double quotes":      `EMPTY="" LIST="[YQ==,Yg==]" SECRET="x\"y\z\$w&v" TAGS="a=b,c=d"`,
		"backslashes":        `EMPTY='' LIST=\[YQ==,Yg==\] SECRET=x\"y\\z\$w\&v TAGS=a=b\,c=d`,
		"later wins":         "TAGS=old\n" + lines,
		"extension":          extension,
		"for the agent":      "cd / && " + pairs + " agent run --from-cse",
		"piped":              pairs + " agent run --from-cse | tee log &",
		"sudo env":           "sudo env " + pairs + " provision.sh",
		"extension settings": `{"commandToExecute": ` + quoted + `}`,
		"protected settings": `{"protectedSettings": {"commandToExecute": ` + quoted + `}}`,
	}
}

func TestEveryWayOfSavingGivesTheSameVariables(t *testing.T) {
	want := map[string]string{"EMPTY": "", "LIST": "[YQ==,Yg==]", "SECRET": oddSecret, "TAGS": "a=b,c=d"}
	for name, text := range savedForms() {
		got, err := readSaved(text, "EMPTY", "LIST", "SECRET", "TAGS")
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestWhatAShellWouldRunOrMisreadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\nKEY=$(echo hunter2)":               "saved:2: KEY: has a $ or `",
		"KEY=`echo hunter2`":                     "saved:1: KEY: has a $ or `",
		`KEY="hunter2$HOME"`:                     "saved:1: KEY: has a $ or `",
		`KEY=$'hunter2\n'`:                       "saved:1: KEY: has a $ or `",
		"KEY=a&hunter2":                          "saved:1: KEY: has punctuation",
		"KEY=a;hunter2":                          "saved:1: KEY: has punctuation",
		"KEY=a|hunter2":                          "saved:1: KEY: has punctuation",
		"KEY=a |hunter2":                         "saved:1: KEY: has punctuation",
		"KEY=a &hunter2":                         "saved:1: KEY: has punctuation",
		"KEY=a>hunter2":                          "saved:1: KEY: has punctuation",
		`KEY=a\hunter2`:                          "saved:1: KEY: has a backslash",
		"KEY=‘hunter2’":                          "saved:1: KEY: has a curly quote",
		"KEY=hunter2\u00a0B=2":                   "saved:1: KEY: has a curly quote or an invisible space",
		"KEY+=hunter2":                           "saved:1: KEY: is not a plain assignment",
		"KEY=(hunter2)":                          "saved:1: KEY: is not a plain assignment",
		"if false; then KEY=hunter2; fi":         "saved:1: KEY: is set inside a compound command",
		"true || KEY=hunter2":                    "saved:1: KEY: is set inside a compound command",
		"KEY=a hunter2 B=2":                      "saved:1: the value of KEY is followed by a space",
		"export KEY=a hunter2":                   "saved:1: the value of KEY is followed by a space",
		"KEY=a #c\\\nB=hunter2":                  "saved:1: has a comment that ends in a backslash",
		"KEY=$\\\n'hunter2'":                     "saved:1: has a $ just before the backslash",
		"KEY= #c\\\nB=hunter2":                   "saved:1: has a comment that ends in a backslash",
		"KEY=a \\\n# B=1 \\\nC=hunter2":          "saved:2: has a comment that ends in a backslash",
		"env KEY='a' #c\\\nB=hunter2":            "saved:1: has a comment that ends in a backslash",
		"KEY=a; echo `'`; KEY=hunter2; echo `'`": "saved:1: has a ` inside a command in backquotes",
		"A=1\na || b # c \\\nKEY=hunter2":        "saved:2: has a comment that ends in a backslash",
		"A=1 #c\\\n && KEY=hunter2":              "saved:1: has a comment that ends in a backslash",
		"export A #c\\\n echo KEY=hunter2":       "saved:1: has a comment that ends in a backslash",
		"A=1\nKEY = hunter2":                     "saved:2: is not NAME=value",
		"A=1\nKEY: hunter2":                      "saved:2: is not NAME=value",
		"A=1\nset KEY=hunter2":                   "saved:2: KEY= comes after a word",
		"A=1\nKEY='hunter2":                      "saved:2: is not valid shell syntax",
		"KEY=a)hunter2":                          "saved:1: is not valid shell syntax",
		"[concat('KEY=', variables('key'))]":     "is an ARM template expression",
		"":                                       "has no NAME=value pairs",
		`{"KEY": "hunter2"}`:                     "has no NAME=value pairs",
		"KEY=hunter2\xff":                        "line 1 is not text",
		strings.Repeat("(", maxSaved+1):          "is larger than",
	} {
		_, err := readSaved(text, "KEY")
		if fault.CodeOf(err) != fault.Usage || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q and no value", text, err, want)
		}
	}
}

func TestASavedFileIsLaidOverTheEnvironment(t *testing.T) {
	vars, err := FromEnviron([]string{"A=outer", "B=x=y"}).WithSaved("saved", []byte("A=inner"))
	if r := newReader(vars); err != nil || r.text("A") != "inner" || r.text("B") != "x=y" {
		t.Errorf("A=%q B=%q, %v", r.text("A"), r.text("B"), err)
	}
}

func TestAnyQuotedValueSurvives(t *testing.T) {
	values := rapid.StringOf(rapid.RuneFrom([]rune("aZ0 \t\n'\"\\$`&;|<>(){}#~*=é‘")))
	for seed := range 300 {
		value := values.Example(seed)
		got, err := readSaved("KEY='"+strings.ReplaceAll(value, "'", `'\''`)+"' NEXT=1", "KEY")
		if err != nil || got["KEY"] != value {
			t.Fatalf("%q was read as %q, %v", value, got["KEY"], err)
		}
	}
}

func FuzzSavedVariables(f *testing.F) {
	for _, text := range savedForms() {
		f.Add(text)
	}
	f.Add("MASTER_NODE=1 TENANT_ID=t ETCD_PEER_CERTIFICATES=[a] ETCD_PEER_PRIVATE_KEYS=[b] " +
		"AUTHENTICATION_METHOD=client_certificate " + clientSecret + "=e30=")
	node := newNode(f)
	f.Fuzz(func(t *testing.T, text string) {
		vars, err := Variables{}.WithSaved("saved", []byte(text))
		if err == nil {
			_, err = Peek(vars, node.View)
		}
		if code := fault.CodeOf(err); code != fault.OK && code != fault.Usage {
			t.Errorf("exit code %d for %v", code, err)
		}
	})
}
