package flow

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Configure gives a mark the numbers that the configuration has for its command or its group.
func Configure(s *command.Spec, limits map[string]wire.Limits) error {
	f := &s.Flow
	if _, named := limits[s.Name]; named && f.Group != "" && f.Group != s.Name {
		return fmt.Errorf("Config.Limits names the command %s, whose numbers are those of its group; name %s instead",
			s.Name, f.Group)
	}
	name := cmp.Or(f.Group, s.Name)
	l := limits[name]
	switch {
	case l.Limit > 0 && f.Limit == 0:
		return fmt.Errorf("Config.Limits[%q] has a Limit, but the mark of %s has no limit= to change", name, s.Name)
	case (l.Rate > 0 || l.Burst > 0) && f.Rate == 0:
		return fmt.Errorf("Config.Limits[%q] has a Rate or a Burst, but the mark of %s has no rate= to change",
			name, s.Name)
	}
	f.Limit, f.Rate, f.Burst = cmp.Or(l.Limit, f.Limit), cmp.Or(l.Rate, f.Rate), cmp.Or(l.Burst, f.Burst)
	return nil
}

// Agree reports two commands that share a sequence or a group, and disagree about it.
func Agree(routes []*command.Route) error {
	routes = slices.SortedFunc(slices.Values(routes), func(a, b *command.Route) int {
		return cmp.Compare(a.Name, b.Name)
	})
	sequences, groups := map[string]*command.Spec{}, map[string]*command.Spec{}
	for _, route := range routes {
		s := &route.Spec
		if scope := sequenceScope(s); s.Flow.Order {
			sequences[scope] = cmp.Or(sequences[scope], s)
			if err := agreeOnSequences(sequences[scope], s); err != nil {
				return err
			}
		}
		if name := s.Flow.Group; name != "" {
			groups[name] = cmp.Or(groups[name], s)
			if err := agreeOnGroup(groups[name], s); err != nil {
				return err
			}
		}
	}
	return nil
}

func agreeOnSequences(a, b *command.Spec) error {
	switch x, y := a.Flow.OrderKey.Type, b.Flow.OrderKey.Type; {
	case x != y:
		return fmt.Errorf("%s and %s share their sequences, but have %s and %s; "+
			"give them the same, or different groups", a.Name, b.Name, keyOf(x), keyOf(y))
	case a.QueueName() != b.QueueName():
		return fmt.Errorf("%s and %s share their sequences, but have the queues %s and %s; "+
			"give them the same, or different groups", a.Name, b.Name, a.QueueName(), b.QueueName())
	}
	return nil
}

func agreeOnGroup(a, b *command.Spec) error {
	switch x, y := &a.Flow, &b.Flow; {
	case x.Limit != y.Limit || x.Rate != y.Rate || x.Burst != y.Burst:
		return fmt.Errorf("%s and %s are in the group %s, but their limit=, rate= or burst= differ; give each the same",
			a.Name, b.Name, x.Group)
	case x.LimitKey.Type != y.LimitKey.Type || x.RateKey.Type != y.RateKey.Type:
		return fmt.Errorf("%s and %s are in the group %s, "+
			"but the keys of their limit= or rate= have different types; give each the same", a.Name, b.Name, x.Group)
	}
	return nil
}

func keyOf(typeName string) string {
	if typeName == "" {
		return "no key"
	}
	return "a key of type " + typeName
}
