// Package version says which build of a program is running.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// Line returns what -version prints: the program, the version of its module, and that of Go.
func Line(program string) string {
	var module debug.Module
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main
	}
	return program + " " + describe(module) + " " + runtime.Version()
}

func describe(m debug.Module) string {
	version := cmp.Or(m.Version, "(devel)")
	if m.Replace != nil {
		// The required version says nothing of the code that replaces it.
		version += " => " + m.Replace.Path + " " + describe(*m.Replace)
	}
	return version
}
