// Command demo shows the agent at work: on a real node as root, and in a folder otherwise.
package main

import (
	"flag"
	"fmt"

	"azure-node-agent/test/lab"
)

func main() {
	folder := flag.Bool("folder", false, "provision a folder, even as root")
	flag.Parse()
	lab.Main(func(t lab.TB) {
		if *folder || !provisionNode(t) {
			provisionFolder(t)
		}
	})
}

func heading(format string, args ...any) { fmt.Printf("\n== "+format+"\n", args...) }
