// Command asyncgen generates messages, producers and routes for the methods
// that are marked //async:command.
//
// Usage:
//
//	go tool asyncgen [-check] [-accept] [-tags list] [packages]
//	go tool asyncgen -version
//
// It exits with 1 for a fault in the packages or for stale output under -check,
// and with 2 for bad usage.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/cmd/internal/version"
	"github.com/asyncgen/asyncgen/generator"
)

const usage = `usage: go tool asyncgen [flags] [packages]

asyncgen writes async_gen.go and asyncapi.json for each package with methods
marked //async:command. The default package is ".".

`

func main() {
	var opts generator.Options
	check := flag.Bool("check", false, "write nothing; print a diff and exit with 1 if the output is stale")
	flag.BoolVar(&opts.Accept, "accept", false,
		"take changes that would misread queued messages, or hide stored ones from Erase; run it by hand")
	flag.StringVar(&opts.Tags, "tags", "", "comma-separated build `tags`")
	showVersion := flag.Bool("version", false, "print the version and exit")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	opts.Patterns, opts.GoFile = flag.Args(), os.Getenv("GOFILE")

	switch {
	case *showVersion:
		fmt.Println(version.Line("asyncgen"))
		return
	case slices.ContainsFunc(opts.Patterns, func(p string) bool { return strings.HasPrefix(p, "-") }):
		exit(2, errors.New("asyncgen: put flags before the packages"))
	case opts.Accept && generateLine() != "":
		exit(2, fmt.Errorf("%s: -accept in a go:generate line would accept every later change too; "+
			"remove it, and run asyncgen -accept by hand", generateLine()))
	}
	if err := run(opts, *check); err != nil {
		exit(1, err)
	}
}

func run(opts generator.Options, check bool) error {
	plan, err := generator.Generate(context.Background(), opts)
	if err != nil {
		return err
	}
	for _, warning := range plan.Warnings {
		// Of a run that succeeds, go generate does not say which package it was in.
		if line := generateLine(); line != "" && strings.HasPrefix(warning, "warning:") {
			warning = line + ": " + warning
		}
		fmt.Fprintln(os.Stderr, warning)
	}
	if !check {
		return plan.Write()
	}
	if diff := plan.Diff(); diff != "" {
		fmt.Print(diff)
		return errors.New("asyncgen: the generated files are stale; run go generate")
	}
	return nil
}

// generateLine returns the position of the go:generate line that started the program, or "".
func generateLine() string {
	file, line := os.Getenv("GOFILE"), os.Getenv("GOLINE")
	if file == "" || line == "" {
		return ""
	}
	if abs, err := filepath.Abs(file); err == nil {
		file = abs
	}
	return file + ":" + line
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, err)
	os.Exit(code)
}
