package browsertest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/proto"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
)

// openTab starts a private Chromium. Any error or refusal in the tab's console fails the test.
func openTab(r *backendtest.Rig) *rod.Page {
	program := testserver.Program(r, "apt-get install chromium", "chromium", "chromium-browser", "google-chrome")
	profile, port := r.TempDir(), testserver.FreePort(r)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + profile, "--remote-debugging-port=" + port,
	}
	if os.Geteuid() == 0 {
		// Chromium refuses to run as root without it.
		args = append(args, "--no-sandbox")
	}
	output, err := os.Create(filepath.Join(r.TempDir(), "log"))
	r.Must(err)
	defer func() { _ = output.Close() }()
	cmd := exec.Command(program, append(args, "about:blank")...)
	cmd.Stderr = output
	testserver.Spawn(r, cmd)
	var address string
	r.Eventually("Chromium listens", func() bool {
		log, _ := os.ReadFile(output.Name())
		_, rest, _ := strings.Cut(string(log), "DevTools listening on ")
		var whole bool
		address, _, whole = strings.Cut(rest, "\n")
		return whole
	})
	browser := rod.New().ControlURL(address).NoDefaultDevice().Timeout(5 * time.Minute).MustConnect()
	r.Cleanup(func() { _ = browser.Close() })
	tab := browser.MustPage()
	go tab.EachEvent(func(e *proto.LogEntryAdded) {
		if e.Entry.Level == proto.LogLogEntryLevelError && !strings.Contains(e.Entry.Text, "401") {
			r.Errorf("the console says: %s (%s)", e.Entry.Text, e.Entry.URL)
		}
	}, func(e *proto.RuntimeExceptionThrown) {
		r.Errorf("a script failed: %+v", e.ExceptionDetails.Exception)
	})()
	return tab
}

// look checks that the page fits a desk and a phone, and takes the screenshots.
func look(r *backendtest.Rig, tab *rod.Page, name string) {
	for _, view := range []struct {
		name, scheme string
		width        int
	}{{"-phone", "dark", 375}, {"-dark", "dark", 1200}, {"", "light", 1200}} {
		tab.MustSetViewport(view.width, 700, 1, false)
		r.Must(proto.EmulationSetEmulatedMedia{
			Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}},
		}.Call(tab))
		if width := tab.MustEval(`() => document.documentElement.scrollWidth`).Int(); width > view.width {
			r.Errorf("%s is %d wide, on a screen of %d", name, width, view.width)
		}
		if dir := os.Getenv("ASYNCGEN_SCREENSHOTS"); dir != "" {
			tab.MustScreenshotFullPage(filepath.Join(dir, name+view.name+".png"))
		}
	}
}
