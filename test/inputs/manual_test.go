//go:build linux

package inputs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps"
)

// What a block of the manual, or an example, can say about itself.
var (
	forWindows = regexp.MustCompile(`(?m)^\s*#.*--os windows`)
	layerOver  = regexp.MustCompile(`\A# A layer over (\S+\.yaml)`)
	otherYAML  = regexp.MustCompile(`\A(#cloud-config\n|# Not a config: )`)

	wholeConfig = regexp.MustCompile(`(?m)(^|")kind"?: *"?(NodeConfig|JoinConfiguration)`)
	joins       = regexp.MustCompile(`(?m)^discovery:`)
	likeAConfig = regexp.MustCompile(`(?m)^(apiVersion|node|cluster|credentials|discovery|kubelet|cloudProvider|files):`)

	configLanguages = []string{"yaml", "yml", "json", "mime"}
	// otherLanguages also name the kinds of file in examples.
	otherLanguages = []string{
		"", "text", "console", "sh", "powershell", "ps1", "go", "hcl", "tf", "bicep", "toml",
		"ini", "mermaid", "diff",
	}
)

const header = "apiVersion: azure-node-agent/v1\nkind: NodeConfig\n"

// judge returns what is wrong with a block, and whether it is a config.
func judge(b block, emptyDir string) (isConfig bool, err error) {
	switch {
	case slices.Contains(otherLanguages, b.language):
		if b.language == "" && likeAConfig.MatchString(b.text) {
			return false, errors.New("looks like a config; mark its fence as yaml, or else as text")
		}
		return false, nil
	case !slices.Contains(configLanguages, b.language):
		return false, fmt.Errorf("%q is in neither configLanguages nor otherLanguages", b.language)
	case otherYAML.MatchString(b.text):
		return false, yaml.UnmarshalStrict([]byte(b.text), new(any))
	}

	layout := host.LayoutOf(host.Linux)
	if forWindows.MatchString(b.text) || strings.Contains(b.where, "windows") {
		layout = host.LayoutOf(host.Windows)
	}
	sources := []decode.Source{{Name: b.where, Data: []byte(b.text)}}
	if below, err := layerBelow(b.text); err != nil {
		return true, err
	} else if below != "" {
		sources = slices.Insert(sources, 0, decode.Source{Name: "the layer below", Data: []byte(below)})
	}
	cfg, findings := decode.Load(sources...)
	node := host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: emptyDir}}
	if err := append(findings, steps.Validate(steps.Options{Config: cfg, Host: node.View()})...).Err(); err != nil {
		return true, fmt.Errorf(
			"%w\n(other YAML starts with \"# Not a config: WHAT\", and other JSON is fenced as text)", err)
	}
	return true, nil
}

func layerBelow(text string) (string, error) {
	example := "worker.yaml"
	switch named := layerOver.FindStringSubmatch(text); {
	case named != nil:
		example = named[1]
	case wholeConfig.MatchString(text):
		return "", nil
	case joins.MatchString(text):
		return header, nil
	}
	content, err := os.ReadFile(filepath.Join(repository, "examples", example))
	return string(content), err
}

func TestEveryConfigInTheManualIsValid(t *testing.T) {
	configs, emptyDir := map[bool]int{}, t.TempDir()
	for _, path := range manual() {
		isPage := filepath.Ext(path) == ".md"
		blocks := []block{{where: path, language: strings.TrimPrefix(filepath.Ext(path), "."), text: read(repository, path)}}
		if isPage {
			blocks = readPage(t, path).blocks
		}
		for _, b := range blocks {
			isConfig, err := judge(b, emptyDir)
			if err != nil {
				t.Errorf("%s: %v", b.where, err)
			}
			if isConfig {
				configs[isPage]++
			}
		}
	}
	t.Logf("%d configs in pages, and %d examples", configs[true], configs[false])
	if configs[true] == 0 || configs[false] == 0 {
		t.Error("found too few")
	}
}

func TestABlockThatIsWrongOrOfNoKnownKindFails(t *testing.T) {
	for _, b := range []block{
		{language: "yaml", text: "kubelet: {flags: {--max-pod: 1}}"},
		{language: "yaml", text: "kind: Pod"},
		{language: "yaml", text: "# A layer over nothing.yaml"},
		{language: "yaml", text: "# --os windows\nfiles: [{path: /etc/motd}]"},
		{language: "yaml", text: "#cloud-config\nruncmd: ["},
		{language: "yamll", text: "role: worker"},
		{language: "", text: "node: {}"},
	} {
		if _, err := judge(b, t.TempDir()); err == nil {
			t.Errorf("%+v passes", b)
		}
	}
}
