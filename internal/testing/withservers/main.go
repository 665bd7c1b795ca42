// Withservers starts the servers that a run of the tests shares, runs a command, and stops them.
//
//	go run ./internal/testing/withservers go test ./...
//
// It leaves out a server that is not installed. The tests that need that one then say so.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
)

func main() {
	// The servers' package asks whether the tests are short.
	testing.Init()
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("usage: withservers command [argument ...]")
	}
	if err := run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	var starting sync.WaitGroup
	var owners []*owner
	for variable, start := range testserver.Starters() {
		o := new(owner)
		defer o.stop()
		owners = append(owners, o)
		starting.Go(func() { o.env = []string{variable + "=" + start(o)} })
	}
	starting.Wait()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = os.Environ(), os.Stdout, os.Stderr
	for _, o := range owners {
		if o.failure != nil {
			return o.failure
		}
		cmd.Env = append(cmd.Env, o.env...)
	}
	return cmd.Run()
}

// owner takes the place of the test that a server belongs to.
type owner struct {
	testing.TB
	env      []string
	failure  error
	cleanups []func()
}

func (o *owner) stop() {
	for _, cleanup := range slices.Backward(o.cleanups) {
		cleanup()
	}
}

func (o *owner) Helper()           {}
func (o *owner) Cleanup(fn func()) { o.cleanups = append(o.cleanups, fn) }
func (o *owner) Skip(...any)       { runtime.Goexit() }

func (o *owner) Fatalf(format string, args ...any) { o.Fatal(fmt.Sprintf(format, args...)) }

func (o *owner) Fatal(args ...any) {
	o.failure = errors.New(fmt.Sprint(args...))
	runtime.Goexit()
}

func (o *owner) TempDir() string {
	dir, err := os.MkdirTemp("", "asyncgen-server")
	if err != nil {
		o.Fatal(err)
	}
	o.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
