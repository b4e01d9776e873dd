package discovery

import (
	"bytes"
	"encoding/json"
)

// Record is what discovery learned. With it, a node that has joined asks nobody again.
type Record struct {
	// Source is the endpoint or the file that was asked.
	Source string `json:"source"`
	// FileDigest is the Digest of the cluster in that file, or in the config.
	FileDigest string `json:"fileDigest,omitempty"`
	Cluster
	KubeletConfig json.RawMessage `json:"kubeletConfig,omitempty"`
}

// ParseRecord returns the zero Record for content that is not a whole one.
func ParseRecord(content []byte) Record {
	var record Record
	if json.Unmarshal(content, &record) != nil || record.Server == "" || len(certificates(record.CA)) == 0 {
		return Record{}
	}
	if _, err := record.KubeletFields(); err != nil {
		return Record{}
	}
	return record
}

// KubeletFields returns the cluster's settings for kubelet, with numbers as they were written.
func (r Record) KubeletFields() (map[string]any, error) {
	fields := map[string]any{}
	if r.KubeletConfig == nil {
		return fields, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(r.KubeletConfig))
	decoder.UseNumber()
	return fields, decoder.Decode(&fields)
}

// Digest changes with the server or the CA.
func (c Cluster) Digest() string { return digest([]byte(c.Server + "\n" + c.CA)) }
