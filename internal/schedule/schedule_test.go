package schedule

import (
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, every time.Duration, expression, zone string) Schedule {
	t.Helper()
	s, err := New(every, expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func at(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestADailyJobRunsOnceEachDayOfTheYear(t *testing.T) {
	for _, zone := range []string{
		"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "America/Havana", "UTC",
	} {
		location, _ := Zone(zone)
		for _, expression := range []string{
			"@daily", "30 0 * * *", "0 1 * * *", "45 1 * * *", "0 2 * * *", "15 2 * * *", "30 2 * * *", "0 3 * * *",
			"30 23 * * *",
		} {
			s := must(t, 0, expression, zone)
			tick := time.Date(2035, 12, 31, 23, 59, 0, 0, location)
			for day := time.Date(2036, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 2042; day = day.AddDate(0, 0, 1) {
				if tick = s.Next(tick); tick.In(location).YearDay() != day.YearDay() {
					t.Errorf("%s: the tick of %v is at %v", s, day, tick.In(location))
					break
				}
			}
		}
	}
}

func TestAnHourlyJobRunsInTheRepeatedHour(t *testing.T) {
	s := must(t, 0, "0 * * * *", "Europe/Berlin")
	for tick := at(t, "2026-10-24 22:00"); tick.Day() < 26; tick = tick.Add(time.Hour) {
		if next := s.Next(tick); next.Sub(tick) != time.Hour {
			t.Errorf("after %v comes %v", tick, next)
		}
	}
}

func TestLatest(t *testing.T) {
	for _, c := range []struct {
		s                Schedule
		since, now, want string
	}{
		{must(t, time.Hour, "", ""), "2020-01-01 00:00", "2026-05-05 10:20", "2026-05-05 10:00"},
		{must(t, time.Hour, "", ""), "2026-05-05 10:00", "2026-05-05 10:59", ""},
		{must(t, 0, "* * * * *", ""), "1990-01-01 00:00", "2026-05-05 10:20", "2026-05-05 10:20"},
		{must(t, 0, "0 9 * * MON-FRI", "Asia/Tokyo"), "2026-01-01 00:00", "2026-05-10 10:20", "2026-05-08 00:00"},
		{must(t, 0, "0 0 13 * FRI", ""), "2026-05-01 00:00", "2026-05-14 00:00", "2026-05-13 00:00"},
		{must(t, 0, "0 0 29 2 *", ""), "2024-02-29 00:00", "2026-05-10 10:20", ""},
	} {
		got, ok := c.s.Latest(at(t, c.since), at(t, c.now))
		if ok != (c.want != "") || ok && !got.Equal(at(t, c.want)) {
			t.Errorf("%s up to %s: got %v, want %q", c.s, c.now, got, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, c := range map[string]struct {
		every            time.Duration
		expression, zone string
	}{
		"either":           {time.Hour, "@daily", ""},
		"only to a cron":   {time.Hour, "", "UTC"},
		"under the least":  {-time.Hour, "", ""},
		"five fields":      {0, "0 0 0 * * *", ""},
		"no date":          {0, "0 0 30 2 *", ""},
		"apart":            {0, "TZ=UTC 0 0 * * *", ""},
		"in place of":      {0, "@every 1h", ""},
		"61":               {0, "61 * * * *", ""},
		"between replicas": {0, "@daily", "Local"},
		"Europe/Berln":     {0, "@daily", "Europe/Berln"},
	} {
		if _, err := New(c.every, c.expression, c.zone); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", c, err, want)
		}
	}
}
