package config

// WireServerAccess says whether pods on the pod network reach Azure's wire server.
type WireServerAccess string

// The choices. The zero value is WireServerBlock.
const (
	WireServerBlock WireServerAccess = "block"
	WireServerAllow WireServerAccess = "allow"
)

func (WireServerAccess) Choices() []string { return texts(WireServerBlock, WireServerAllow) }

// IMDSAccess says whether pods on the pod network reach IMDS.
type IMDSAccess string

// The choices. The zero value is IMDSAuto.
const (
	IMDSAuto  IMDSAccess = "auto"
	IMDSBlock IMDSAccess = "block"
	IMDSAllow IMDSAccess = "allow"
)

func (IMDSAccess) Choices() []string { return texts(IMDSAuto, IMDSBlock, IMDSAllow) }

// InlineSecret returns the first field whose secret is given in place, or nil.
func (c *NodeConfig) InlineSecret() Field {
	for _, r := range c.References() {
		if r.IsSecret(r.Value.text()) {
			return r.Field
		}
	}
	return nil
}
