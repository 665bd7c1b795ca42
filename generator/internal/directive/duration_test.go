package directive

import (
	"errors"
	"math"
	"testing"
	"time"
)

const day = 24 * time.Hour

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90d":                        90 * day,
		"1d12h":                      36 * time.Hour,
		"12h1d":                      36 * time.Hour,
		"1.5d":                       36 * time.Hour,
		".1d":                        144 * time.Minute,
		"0d5ms":                      5 * time.Millisecond,
		"+1m30s":                     90 * time.Second,
		"2µs":                        2 * time.Microsecond,
		"106751d23h47m16.854775807s": math.MaxInt64,
	} {
		if got, err := duration(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
}

func TestAWrongDurationIsRefused(t *testing.T) {
	for want, texts := range map[error][]string{
		errNoDuration: {
			"", "d", ".d", "0", "0d", "90", "-1d", "1d-1h", "1d0", "1ds", "1D", "1days", "1w", "1e3d", "1,5d",
		},
		// The second would wrap around to a positive duration.
		errOverflow: {"106752d", "213504d", "106751d24h", "106751d23h47m16.854775808s", "9999999999999999999999d"},
	} {
		for _, text := range texts {
			if got, err := duration(text); !errors.Is(err, want) {
				t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
			}
		}
	}
}

func FuzzDurationAgreesWithGo(f *testing.F) {
	for _, seed := range []string{"1h2m3.5s", "1.ms", "+.5us", "3μs", "2562047h47m16s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := duration(text)
		if err == nil && got <= 0 {
			t.Errorf("%q is %v", text, got)
		}
		if want, _ := time.ParseDuration(text); want > 0 && got != want {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	})
}
