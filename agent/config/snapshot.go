package config

import "reflect"

// ReferencedFiles lists every file that c refers to, in a stable order.
func (c *NodeConfig) ReferencedFiles() (paths []string) {
	walk(reflect.ValueOf(c), nil, "", func(v reflect.Value, _ Field, tag string) {
		if value, ok := v.Interface().(Value); ok && value.File != "" {
			paths = append(paths, value.File)
		} else if tag == tagPath && v.Kind() == reflect.String && absolutePath.MatchString(v.String()) {
			paths = append(paths, v.String())
		}
	})
	return paths
}

// Snapshot returns one document that loads as c, inline secrets included. It refers to the files
// in moved by their new paths.
func (c *NodeConfig) Snapshot(moved map[string]string) ([]byte, error) {
	return formatYAML(encoder{reveal: true, moved: moved}.config(c))
}
