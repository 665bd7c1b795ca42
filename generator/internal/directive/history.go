package directive

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/bounds"
)

// Index is an entry of index=.
type Index struct {
	// Path is a parameter's name, and then any fields, with dots between them.
	Name, Path string
}

// KeepNothing stands for keep=0, since a zero option is one that was not given.
const KeepNothing time.Duration = -1

const (
	maxKeep       = 100 * year
	indexNameRule = "an index's name has 1 to 50 of a-z, 0-9 and _"
)

var indexNamePattern = regexp.MustCompile(`^[a-z0-9_]{1,50}$`)

func indexes(s string) ([]Index, error) {
	entries := strings.Split(s, ",")
	if len(entries) > bounds.MaxIndexes {
		return nil, fmt.Errorf("a command has at most %d indexes, and this has %d; list only those that you search by",
			bounds.MaxIndexes, len(entries))
	}
	var list []Index
	for _, entry := range entries {
		next, err := index(entry)
		if err != nil {
			return nil, err
		}
		switch i := slices.IndexFunc(list, func(other Index) bool { return other.Name == next.Name }); {
		case i < 0:
			list = append(list, next)
		case list[i] == next:
			return nil, fmt.Errorf("%s is listed twice; list it once", next.Path)
		default:
			return nil, fmt.Errorf("the indexes of %s and %s are both named %s; give one of them another name",
				list[i].Path, next.Path, next.Name)
		}
	}
	return list, nil
}

func index(entry string) (Index, error) {
	name, path, named := strings.Cut(entry, ":")
	if !named {
		path = entry
		name = strings.ToLower(path[strings.LastIndex(path, ".")+1:])
	}
	switch {
	case !isPath(path):
		return Index{}, errors.New("an index is a parameter's name or a path to a field with dots; " +
			"give that alone, or after the index's name and a colon")
	case indexNamePattern.MatchString(name):
		return Index{Name: name, Path: path}, nil
	case !named:
		return Index{}, fmt.Errorf("the index would be named %s, but %s; put a name and a colon before %s",
			name, indexNameRule, path)
	}
	return Index{}, wrongIndexName(name, path)
}

// wrongIndexName tells a name that is misspelt from an entry that is reversed, as far as their forms show.
func wrongIndexName(name, path string) error {
	lower := strings.ToLower(name)
	mayBeReversed := isPath(name) && indexNamePattern.MatchString(path)
	switch {
	case isPath(name) && strings.Contains(name, ".") && !strings.Contains(path, "."):
		return fmt.Errorf("an index's name comes before its path; write %s:%s", strings.ToLower(path), name)
	case !indexNamePattern.MatchString(lower):
		return fmt.Errorf("%s; choose such a name in place of %q", indexNameRule, name)
	case mayBeReversed && name[0] == lower[0]:
		// It is spelt as a parameter is, such as buyerID.
		return fmt.Errorf("an index's name is in lower case, and comes first; "+
			"write %s:%s, or %[2]s:%[3]s if %[3]s is the parameter", lower, path, name)
	}
	return fmt.Errorf("an index's name is in lower case; write %s:%s", lower, path)
}

func keep(s string) (time.Duration, error) {
	switch d, err := durationOrZero(s); {
	case errors.Is(err, errOverflow) || d > maxKeep:
		return 0, errors.New("give at most 100 years, which is 36500d")
	case err != nil:
		return 0, errors.New("give 0, or a positive duration with a unit (" + units + ")")
	case d == 0:
		return KeepNothing, nil
	default:
		return d, nil
	}
}

func (o *Options) checkIndexes() error {
	if len(o.Indexes) > 0 && o.IsTimer() {
		return errors.New("a timer has no arguments to index; remove index=")
	}
	return nil
}
