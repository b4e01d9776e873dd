package config

// LocalDisks says what to keep on the VM's temp disk or local NVMe disks.
type LocalDisks struct {
	Use []DiskUse `json:"use,omitempty" jsonschema:"What goes there: containerd for images and layers, pods for pods' volumes and logs."`
}

// DiskUse is data that a node can lose.
type DiskUse string

// What local disks can hold.
const (
	UseContainerd DiskUse = "containerd"
	UsePods       DiskUse = "pods"
)

func (DiskUse) Choices() []string { return texts(UseContainerd, UsePods) }
