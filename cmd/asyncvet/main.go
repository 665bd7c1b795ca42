// Command asyncvet reports bad //async:command marks, commands that are sent outside the transaction that their
// function was given, and code in a workflow that would differ when the workflow runs again.
//
// Usage:
//
//	go vet -vettool="$(go tool -n asyncvet)" ./...
//	go tool asyncvet ./...
package main

import (
	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/asyncgen/asyncgen/generator/analyzer"
)

func main() { singlechecker.Main(analyzer.New()) }
