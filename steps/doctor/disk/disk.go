// Package disk measures file systems.
package disk

// Usage is what a file system has left for ordinary users.
type Usage struct {
	FreeBytes uint64
	// Both are 100 where the file system sets no limit.
	FreePercent, FreeInodePercent int
	ReadOnly                      bool
}
