package sqlq

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

func (e *Engine) depth(ctx context.Context, topic string, limit int) (driver.Depth, error) {
	f := match(topic, driver.Match{})
	args := append(slices.Clip(f.args), limit)
	counted := fmt.Sprintf(` FROM (SELECT due, lease FROM {messages} {by due} WHERE %s ORDER BY topic, `+
		`due LIMIT $%d) AS counted`, f.where, len(args))
	var d driver.Depth
	var overdue int
	var oldest int64
	// As a query of its own, the time is worked out once, and not for each row.
	err := e.read(ctx, statementTimeout, strings.ReplaceAll(`SELECT
			count(CASE WHEN due <= {now} THEN 1 END),
			count(CASE WHEN due > {now} AND lease = 0 THEN 1 END),
			count(CASE WHEN due > {now} AND lease <> 0 THEN 1 END),
			count(CASE WHEN due <= {now} AND lease <> 0 THEN 1 END),
			coalesce({now} - min(CASE WHEN due > 0 AND lease = 0 THEN due END), 0)`, "{now}", "(SELECT {now})")+counted,
		args, func(row Scanner) error { return row.Scan(&d.Waiting, &d.Delayed, &d.Running, &overdue, &oldest) })
	d.Oldest = time.Duration(max(0, oldest)) * time.Microsecond
	d.Cut = d.Waiting+d.Delayed+d.Running >= limit
	if err != nil || overdue == 0 {
		return d, err
	}
	// A lease that has run out in its row may have been renewed elsewhere.
	var tokens []int64
	if err := e.read(ctx, statementTimeout, `SELECT lease`+counted+` WHERE due <= {now} AND lease <> 0`, args,
		Collect(&tokens)); err != nil {
		return d, err
	}
	renewed, err := e.bypass.RenewedElsewhere(ctx)
	late := setOf(tokens)
	for _, l := range renewed {
		if late[l.Token] && overdue > 0 {
			d.Waiting, d.Running, overdue = d.Waiting-1, d.Running+1, overdue-1
		}
	}
	return d, e.named(err)
}
