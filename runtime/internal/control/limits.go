package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// SetLimit stores the numbers of a command or a group, for one key or with "" for all. Zero limits remove them.
func (c *Control) SetLimit(ctx context.Context, name, key string, limits wire.Limits) error {
	return c.change(ctx, func(control *wire.Control) error {
		_, isSet := control.Limits[name][key]
		removes := limits == wire.Limits{}
		// Numbers that are stored can be removed, whatever has become of their mark.
		if !removes || !isSet {
			if err := c.Catalogue(control).checkLimit(name, key, limits); errors.Is(err, observe.ErrUnknownName) {
				return err
			} else if err != nil {
				return observe.Invalid(err)
			}
		}
		if removes {
			delete(control.Limits[name], key)
			maps.DeleteFunc(control.Limits, func(_ string, byKey map[string]wire.Limits) bool {
				return len(byKey) == 0
			})
			return nil
		}
		if control.Limits == nil {
			control.Limits = map[string]map[string]wire.Limits{}
		}
		if control.Limits[name] == nil {
			control.Limits[name] = map[string]wire.Limits{}
		}
		control.Limits[name][key] = limits
		return nil
	})
}

// checkLimit reports numbers that no mark would go by.
func (list Catalogue) checkLimit(name, key string, limits wire.Limits) error {
	byScope := map[string]wire.Listing{}
	for command, listing := range list {
		if listing.Limit.Set || listing.Rate.Set {
			byScope[cmp.Or(listing.Group, command)] = listing
		}
	}
	mark, found := byScope[name]
	if group := list[name].Group; !found && group != "" {
		return unknownNameError(fmt.Sprintf("the numbers of %s are those of its group; name %s instead", name, group))
	}
	if name == All {
		return unknownNameError(`it takes the name of a command or a group, and not "*"`)
	}
	if !found {
		_, err := Pick("group or command with limit= or rate=", name, slices.Sorted(maps.Keys(byScope)))
		return err
	}
	setsLimit, setsRate := limits.Limit > 0, limits.Rate > 0 || limits.Burst > 0
	switch {
	case setsLimit && !mark.Limit.Set:
		return fmt.Errorf("the mark of %s has no limit= to change", name)
	case setsRate && !mark.Rate.Set:
		return fmt.Errorf("the mark of %s has no rate= to change", name)
	case key == "":
		return nil
	case setsLimit && !mark.Limit.Keyed:
		return fmt.Errorf("the limit= of %s names no key; leave the key empty", name)
	case setsRate && !mark.Rate.Keyed:
		return fmt.Errorf("the rate= of %s names no key; leave the key empty", name)
	case !mark.Limit.Keyed && !mark.Rate.Keyed:
		return fmt.Errorf("the mark of %s names no key; leave the key empty", name)
	}
	return nil
}
