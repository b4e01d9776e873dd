package decode_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

func TestReadSourcesOfADirectory(t *testing.T) {
	dir := t.TempDir()
	wanted := []string{"10-a.yml", "20-b.JSON", "30-c.yaml.gz", "9-d.yaml"}
	for _, name := range append([]string{".#a.yaml", ".a.yaml.swp", "#a.yaml#", "a.yaml~", "a.yaml.dpkg-old",
		"a.yaml.rpmnew", "README", "a.gz"}, wanted...) {
		configtest.WriteFile(t, dir, name, name)
	}
	must.Do(os.Mkdir(filepath.Join(dir, "folder.yaml"), 0o700))
	var got []string
	for _, source := range must.Value(decode.ReadSources(dir)) {
		configtest.Equal(t, filepath.Join(source.Dir, string(source.Data)), source.Name)
		got = append(got, string(source.Data))
	}
	configtest.Equal(t, wanted, got)
}

func TestReadSourcesOfAPipe(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no /dev/fd")
	}
	r, w, err := os.Pipe()
	must.Do(err)
	t.Cleanup(func() { _ = r.Close() })
	must.Value(w.WriteString(configtest.Base + "trustedCAs: [{file: extra.crt}]"))
	must.Do(w.Close())
	c, found := decode.Load(must.Value(decode.ReadSources(fmt.Sprintf("/dev/fd/%d", r.Fd())))...)
	configtest.Findings(t, found)
	configtest.Equal(t, must.Value(filepath.Abs("extra.crt")), c.TrustedCAs[0].File)
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestUnreadableSources(t *testing.T) {
	_, err := decode.ReadSources(filepath.Join(t.TempDir(), "none.yaml"))
	if !errors.Is(err, fs.ErrNotExist) || fault.CodeOf(err) != fault.Usage ||
		strings.Count(err.Error(), "none.yaml") != 1 {
		t.Errorf("a missing file gives %v", err)
	}
	_, err = decode.ReadSource("stdin", endless{})
	configtest.ErrorHas(t, err, "cannot read config stdin: larger than the limit of 4 MiB")
}
