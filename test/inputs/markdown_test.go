//go:build linux

package inputs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/must"
)

const repository = "../.."

// page is a Markdown file, split at its fences.
type page struct {
	path   string
	prose  string
	blocks []block
}

type block struct{ where, language, text string }

var fence = regexp.MustCompile("^( *)(```+|~~~+) *(\\S*)")

func readPage(t *testing.T, path string) page {
	t.Helper()
	p, number := page{path: path}, 0
	var opening []string
	for line := range strings.Lines(read(repository, path)) {
		number++
		switch match := fence.FindStringSubmatch(line); {
		case opening == nil && match != nil:
			opening, p.blocks = match, append(p.blocks, block{where: fmt.Sprint(path, ":", number), language: match[3]})
		case opening == nil:
			p.prose += line
		case match != nil && match[2] == opening[2] && match[3] == "":
			opening = nil
		default:
			p.blocks[len(p.blocks)-1].text += strings.TrimPrefix(line, opening[1])
		}
	}
	if opening != nil {
		t.Errorf("%s: the fence is never closed", p.blocks[len(p.blocks)-1].where)
	}
	return p
}

// manual returns the path of every file that the packages ship as documentation.
func manual() []string {
	paths := []string{"README.md"}
	for _, dir := range []string{"docs", "examples"} {
		must.Do(fs.WalkDir(os.DirFS(repository), dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				paths = append(paths, path)
			}
			return err
		}))
	}
	return paths
}

var (
	link        = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	codeSpan    = regexp.MustCompile("`[^`]*`")
	heading     = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors are made as GitHub makes them.
func (p page) anchors() (names []string) {
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestRelativeLinksResolve(t *testing.T) {
	links := 0
	for _, path := range manual() {
		if filepath.Ext(path) != ".md" {
			continue
		}
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(readPage(t, path).prose, ""), -1) {
			target := match[1] + match[2]
			if strings.Contains(target, ":") {
				continue
			}
			links++
			file, anchor, _ := strings.Cut(target, "#")
			if file == "" {
				file = filepath.Base(path)
			}
			file = filepath.Join(filepath.Dir(path), file)
			if _, err := os.Stat(filepath.Join(repository, file)); err != nil {
				t.Errorf("%s links to %s, but there is no %s", path, target, file)
			} else if anchor != "" && !slices.Contains(readPage(t, file).anchors(), anchor) {
				t.Errorf("%s links to %s, but there is no such heading", path, target)
			}
		}
	}
	if links == 0 {
		t.Error("found no links")
	}
}
