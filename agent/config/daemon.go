package config

// Daemon says what `agent daemon` does once the node is provisioned.
type Daemon struct {
	RepairDrift     bool     `json:"repairDrift,omitempty" jsonschema:"Put back what others change or delete. Default: only report it."`
	Resync          Duration `json:"resync,omitempty" jsonschema:"How often to read IMDS, user data, Key Vault and the cloud config Secret again, give or take a fifth. Default: 10m."`
	ProvisionAtBoot bool     `json:"provisionAtBoot,omitempty" jsonschema:"In user data: a daemon that has no config takes it at boot, and follows it from then on. No custom data is needed."`
	MetricsFile     string   `json:"metricsFile,omitempty" form:"absolute" jsonschema:"A text file for node-exporter. Default: /var/lib/prometheus/node-exporter/azure-node-agent.prom, if that folder exists."`
}
