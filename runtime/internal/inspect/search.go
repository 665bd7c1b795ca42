package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/backlog"
	"github.com/asyncgen/asyncgen/runtime/internal/history"
	"github.com/asyncgen/asyncgen/runtime/internal/listing"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
)

// part is one list of a search, for one index or for the keys.
type part struct {
	// index is empty for the keys.
	index   string
	isEnded bool
}

// Search goes through the lists in turn, those that an index serves first. Its cursor is the number of a part, and that
// part's own cursor.
func (in *Inspector) Search(ctx context.Context, text, cursor string, withKeys bool) (report.SearchPage, error) {
	page := report.SearchPage{Commands: []report.Status{}}
	b, err := in.OpenBacklog(ctx)
	if err != nil {
		return page, redact.Error(err)
	}
	indexes := listing.IndexNames(b.Commands)
	var parts []part
	for _, index := range indexes {
		parts = append(parts, part{index, false}, part{index, true})
	}
	if withKeys && len(b.KeyedCommands()) > 0 {
		parts = append(parts, part{"", false}, part{"", true})
	}
	number, within, _ := strings.Cut(cmp.Or(cursor, "0"), ".")
	at, err := strconv.Atoi(number)
	if err != nil || at < 0 || at > len(parts) {
		return page, listing.Refuse("the cursor is not the next of a page of this search")
	}
	for ; at < len(parts) && page.Next == ""; at++ {
		room := listing.DefaultPage - len(page.Commands)
		if room == 0 {
			page.Next = fmt.Sprint(at, ".")
			break
		}
		q := backlog.Query{
			Filter: report.Filter{Index: parts[at].index, Key: text}, AnyCommand: parts[at].index == "",
			Cursor: within, Limit: room, Within: searchedPerRow * listing.DefaultPage,
		}
		found, err := parts[at].read(ctx, b, q)
		if err != nil {
			return page, redact.Error(err)
		}
		// An earlier part has had those.
		found.Commands = slices.DeleteFunc(found.Commands, func(s report.Status) bool {
			return slices.ContainsFunc(indexes[:at/2], func(index string) bool { return s.Indexes[index] == text })
		})
		page.Commands = latestOfEach(append(page.Commands, found.Commands...))
		if within = ""; found.Next != "" {
			page.Next = fmt.Sprint(at, ".", found.Next)
			page.Searching = len(page.Commands) < listing.DefaultPage
		}
	}
	return page, nil
}

func (p part) read(ctx context.Context, b backlog.Backlog, q backlog.Query) (report.SearchPage, error) {
	if p.isEnded {
		found, err := history.History{Service: b.Service}.List(ctx, q)
		return report.SearchPage{Commands: endedStatuses(found.Items), Next: found.Next}, err
	}
	found, err := b.List(ctx, q)
	return report.SearchPage{Commands: statusesOf(found), Next: found.Next}, err
}
