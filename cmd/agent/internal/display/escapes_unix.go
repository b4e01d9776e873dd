//go:build unix

package display

import "os"

func obeysEscapes(*os.File) bool { return os.Getenv("TERM") != "dumb" }
