//go:build linux

package record

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"strings"
)

// object is a part of a config, as it is written to JSON.
type object = map[string]any

// source is how a config gives a secret. The zero value is no secret.
type source string

const (
	inline   source = "inline"
	fromFile source = "file"
	fromEnv  source = "env"
)

// flaw is what is wrong with a config.
type flaw string

const (
	invalid      flaw = "an unknown field"
	missingFile  flaw = "a reference to a missing file"
	badSysctl    flaw = "a sysctl that the kernel lacks"
	fatalSetting flaw = "a setting that kills kubelet"
)

const (
	fatalMaxPods = 13
	sysctlKey    = "net.core.somaxconn"
)

// settings is the model's idea of a config.
type settings struct {
	MaxPods int
	// Sandbox, if set, has containerd's config merged.
	Sandbox, Sysctl string
	// Cloud gives the client secret. Without it the pool is to have no azure.json.
	Cloud source
	Files []fileSetting
	Flaw  flaw
}

type fileSetting struct {
	Path, Content string
	Mode          fs.FileMode
	Secret        source
}

// secretName is one secret through all its rotations.
type secretName struct {
	use  string
	from source
}

func (f fileSetting) secret() secretName {
	return secretName{strings.NewReplacer("/", "", ".", "").Replace(f.Path), f.Secret}
}

func (s settings) cloudSecret() secretName { return secretName{"cloud", s.Cloud} }

func (s settings) secrets() (names []secretName) {
	if s.Cloud != "" {
		names = append(names, s.cloudSecret())
	}
	for _, file := range s.Files {
		if file.Secret != "" {
			names = append(names, file.secret())
		}
	}
	return names
}

// planted is one value of a secret.
type planted struct {
	secretName
	rotation int
}

// token is a part of the value that no escaping changes, so that a search for it finds every escaped form.
func (p planted) token() string { return fmt.Sprintf("planted%s%s%dz", p.use, p.from, p.rotation) }

func (p planted) value() string { return p.token() + `"<\&'end` }

// isIn also finds the token in base64, at each of its three alignments.
func (p planted) isIn(text string) bool {
	for shift := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString([]byte(strings.Repeat(" ", shift) + p.token() + `"<`))
		if strings.Contains(text, encoded[4:len(encoded)-1]) {
			return true
		}
	}
	return strings.Contains(text, p.token())
}

// fields spells the settings as a config. give puts a secret in its place and returns the reference to it.
func (s settings) fields(give func(secretName) any) object {
	flags, sysctls, files := object{"--max-pods": fmt.Sprint(s.MaxPods)}, object{}, []object{}
	fields := object{
		"kubelet": object{"version": "1.34.3", "flags": flags}, "sysctls": sysctls,
		"cloudProvider": object{"write": "never"},
	}
	if s.Cloud != "" {
		keys := object{"tenantId": "t", "aadClientId": "c", "aadClientSecret": give(s.cloudSecret())}
		fields["cloudProvider"] = object{"config": keys}
	}
	if s.Sandbox != "" {
		fields["containerd"] = object{"sandboxImage": s.Sandbox}
	}
	if s.Sysctl != "" {
		sysctls[sysctlKey] = s.Sysctl
	}
	for _, file := range s.Files {
		entry := object{"path": file.Path, "mode": fmt.Sprintf("%04o", file.Mode), "restarts": []string{"kubelet"}}
		if file.Secret != "" {
			entry["secret"] = give(file.secret())
		} else {
			entry["content"] = file.Content
		}
		files = append(files, entry)
	}
	switch s.Flaw {
	case invalid:
		fields["nonsense"] = true
	case missingFile:
		files = append(files, object{"path": "/etc/never", "content": object{"file": "/no/such/file"}})
	case badSysctl:
		sysctls["net.core.somaxcon"] = "1"
	case fatalSetting:
		flags["--max-pods"] = fmt.Sprint(fatalMaxPods)
	}
	fields["files"] = files
	return fields
}
