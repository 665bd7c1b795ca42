package directive

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestParseHistory(t *testing.T) {
	longest := strings.Repeat("n", 50)
	for text, want := range map[string]Options{
		"index=customer,invoice":       {Indexes: []Index{{"customer", "customer"}, {"invoice", "invoice"}}},
		"index=customer:req.BuyerID":   {Indexes: []Index{{"customer", "req.BuyerID"}}},
		"index=req.Buyer.ID,userID,_2": {Indexes: []Index{{"id", "req.Buyer.ID"}, {"userid", "userID"}, {"_2", "_2"}}},
		"index=old:id,2nd:id":          {Indexes: []Index{{"old", "id"}, {"2nd", "id"}}},
		"index=type:größe":             {Indexes: []Index{{"type", "größe"}}},
		"index=" + longest:             {Indexes: []Index{{longest, longest}}},
		"keep=90d":                     {Keep: 90 * day},
		"keep=36500d":                  {Keep: maxKeep},
		"keep=0":                       {Keep: KeepNothing},
		"keep=0s":                      {Keep: KeepNothing},
		"keep=0d":                      {Keep: KeepNothing},
		"keep=1h every=1d":             {Keep: time.Hour, Every: day},
	} {
		got, problems := Parse(Prefix + " " + text)
		if diff := cmp.Diff(want, got); diff != "" || problems != nil {
			t.Errorf("%q: %v\n%s", text, problems, diff)
		}
	}
}

func TestWrongHistoryOptionsAreRefused(t *testing.T) {
	tooLong := strings.Repeat("n", 51)
	for text, want := range map[string]string{
		"index":                      "needs a value",
		"index=a,b,c,d":              "at most 3 indexes",
		"index=a,,b":                 "an index is a parameter's name",
		"index=a:":                   "an index is a parameter's name",
		"index=a:b:c":                "an index is a parameter's name",
		"index=req.":                 "an index is a parameter's name",
		"index=:a":                   `in place of ""`,
		"index=a-b:c":                `in place of "a-b"`,
		"index=" + tooLong + ":a":    "1 to 50",
		"index=" + tooLong:           "put a name and a colon before",
		"index=a,a:a":                "a is listed twice",
		"index=a.ID,b.Id":            "both named id",
		"index=req.BuyerID:Customer": "write customer:req.BuyerID,",
		"index=buyerID:customer":     "or customer:buyerID if",
		"index=Customer:id":          "write customer:id,",
		"index=a cron=@daily":        "a timer has no arguments to index",
		"keep=90":                    "give 0, or a positive duration",
		"keep=-1d":                   "give 0, or a positive duration",
		"keep=36500d1ns":             "at most 100 years",
		"keep=213504d":               "at most 100 years",
	} {
		_, problems := Parse(Prefix + " " + text)
		if len(problems) != 1 || !strings.Contains(problems[0].Text, want) {
			t.Errorf("%q: got %v, want %q", text, problems, want)
		}
	}
}
