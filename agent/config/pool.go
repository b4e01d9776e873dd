package config

// Containerd is merged into the image's containerd config.
type Containerd struct{}

// Reserve keeps CPU and memory from pods.
type Reserve struct{}

// File is a file to keep on the node.
type File struct{}

// Hook is an operator's command.
type Hook struct{}
