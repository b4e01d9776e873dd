//go:build linux

package host

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
)

func FuzzClosedToPods(f *testing.F) {
	for _, seed := range []string{"", Banner, Banner + "192.0.2.1:80\r\n192.0.2.1:32526\n", "[::1]:80", "192.0.2.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		closed, err := parseClosed(content)
		if (err == nil) == (len(closed) == 0) {
			t.Fatalf("got %v and %v", closed, err)
		}
		if again, _ := parseClosed(strings.Trim(fmt.Sprint(closed), "[]")); !slices.Equal(again, closed) {
			t.Errorf("%v is read back as %v", closed, again)
		}
	})
}

// owners is a disk on which all is root's alone, but for what it lists.
type owners struct {
	FileReader
	of map[string]Attributes
}

func (o owners) Stat(path string) (Info, error) { return Info{Attributes: o.of[path]}, nil }

func TestNoUnitRunsAnAgentThatAnotherUserCanReplace(t *testing.T) {
	view := View{Layout: LayoutOf(Linux), Files: owners{of: map[string]Attributes{
		"/home/ann": {UID: 1000}, "/var/tmp": {Mode: fs.ModeSticky | 0o777}, "/srv/agent": {UID: 1000},
		"/opt/staff": {GID: 50, Mode: 0o775}, "/opt/bin": {Mode: 0o775},
	}}}
	for program, lasts := range map[string]bool{
		"/usr/bin/agent": true, "/opt/bin/agent": true, "/run/x/agent": false, "/tmp/agent": false,
		"/home/ann/bin/agent": false, "/var/tmp/agent": false, "/srv/agent": false, "/opt/staff/agent": false,
	} {
		if err := view.checkLasting(program); lasts != (err == nil) {
			t.Errorf("%s: %v", program, err)
		}
	}
}
