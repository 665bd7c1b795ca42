// Command asyncgen generates messages, producers and routes for the methods
// that are marked //async:command.
//
// Usage:
//
//	go tool asyncgen [-check] [-accept] [-tags list] [packages]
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
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator"
)

const usage = `usage: go tool asyncgen [flags] [packages]

asyncgen writes async_gen.go and asyncapi.json for each package with methods
marked //async:command. The default package is ".".

`

func main() {
	var opts generator.Options
	check := flag.Bool("check", false, "write nothing; print a diff and exit with 1 if the output is stale")
	flag.BoolVar(&opts.Accept, "accept", false, "take changes that would misread queued messages; run it by hand")
	flag.StringVar(&opts.Tags, "tags", "", "comma-separated build `tags`")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	opts.Patterns = flag.Args()

	switch {
	case slices.ContainsFunc(opts.Patterns, func(p string) bool { return strings.HasPrefix(p, "-") }):
		exit(2, errors.New("asyncgen: put flags before the packages"))
	case opts.Accept && os.Getenv("GOFILE") != "" && os.Getenv("GOLINE") != "":
		exit(2, fmt.Errorf("%s:%s: -accept in a go:generate line would accept every later change too; remove it, and run asyncgen -accept by hand",
			os.Getenv("GOFILE"), os.Getenv("GOLINE")))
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

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, err)
	os.Exit(code)
}
