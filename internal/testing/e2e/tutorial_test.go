package e2e

import (
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
)

// reader does what the tutorial says, with each of its blocks of code in turn.
type reader struct {
	*backendtest.Rig
	t       *testing.T
	m       *testmod.Module
	address string
	// exports is the second terminal's environment.
	exports string
	service *testserver.Process
}

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	testserver.Program(t, "apt-get install curl", "curl")
	r := &reader{
		Rig:     backendtest.NewRig(t, nil),
		t:       t,
		m:       testmod.Empty(t),
		address: "127.0.0.1:" + testserver.FreePort(t),
	}
	// This keeps curl from showing its progress, as a terminal does.
	r.m.Write(".curlrc", "silent\nshow-error\nnoproxy = \"*\"\n")
	r.m.Env = []string{"CURL_HOME=" + r.m.Dir}
	page := pages(t)[filepath.Join(testmod.Root(), "docs", tutorialPage)]
	page = strings.NewReplacer("localhost:8080", r.address, "/path/to/clone", testmod.Root()).Replace(page)
	steps := regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```").FindAllStringSubmatch(page, -1)
	for _, step := range steps {
		follow := map[string]func(string){
			"go":      r.create,
			"diff":    r.edit,
			"sh":      r.firstTerminal,
			"console": r.secondTerminal,
		}[step[1]]
		if follow == nil {
			t.Fatalf("what is a reader to do with this?\n%s", step[0])
		}
		follow(step[2])
	}
	r.stop()
	if len(steps) < 15 {
		t.Errorf("there were only %d steps", len(steps))
	}
}

func (r *reader) create(code string) {
	name, _, _ := strings.Cut(strings.TrimPrefix(code, "// "), "\n")
	r.m.Write(name, code)
}

func (r *reader) edit(diff string) {
	name, hunk, _ := strings.Cut(strings.TrimPrefix(diff, "--- "), "\n")
	var before, after string
	for line := range strings.Lines(hunk) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	r.m.Replace(name, before, after)
}

// firstTerminal is not free until the service has been stopped.
func (r *reader) firstTerminal(script string) {
	r.stop()
	script, runs := strings.CutSuffix(script, "go run .\n")
	shell(r.t, r.m, script)
	if !runs {
		return
	}
	// In place of go run, which would not pass an interrupt on.
	r.m.Go("build", "-o", "service")
	r.service = testserver.Spawn(r, r.m.Command("./service"))
	r.Eventually("the service listens", func() bool {
		conn, err := net.Dial("tcp", r.address)
		return err == nil && conn.Close() == nil
	})
}

func (r *reader) stop() {
	if r.service != nil {
		r.Must(r.service.Interrupt())
		r.service = nil
	}
}

// secondTerminal compares each command's output, where … stands for any text within a line.
// One that only reads is repeated until it agrees.
func (r *reader) secondTerminal(transcript string) {
	for _, entry := range strings.Split("\n"+transcript, "\n$ ")[1:] {
		command, output, _ := strings.Cut(entry, "\n")
		if strings.HasPrefix(command, "export ") {
			r.exports += command + "\n"
		}
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(squeeze(output)), "…", ".*") + "$")
		reads := regexp.MustCompile(`^(cat|grep) |asyncctl backlog( -|$)`).MatchString(command)
		for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
			got := shell(r.t, r.m, r.exports+command+" || true")
			if want.MatchString(squeeze(got)) {
				break
			}
			if !reads || time.Now().After(deadline) {
				r.Fatalf("$ %s\n%s\nThe tutorial has:\n%s", command, got, output)
			}
		}
	}
}

// squeeze takes the padding out of a table.
func squeeze(text string) string {
	return regexp.MustCompile(` +`).ReplaceAllString(strings.TrimSpace(text), " ")
}
