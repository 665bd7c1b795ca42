package generator_test

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/generator"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

// shop is a package with one command. decls follow the interface.
func shop(options, method, decls string) string {
	return "package shop\n\nimport \"time\"\n\nvar _ time.Time\n\ntype Shop interface {\n\t//async:command " +
		options + "\n\t" + method + "\n}\n\n" + decls + "\n"
}

func sell(params string) string { return shop("", "Sell("+params+") error", "") }

func order(options, fields string) string {
	return shop(options, "Sell(o Order) error",
		"type Order struct{ Lines []Line; Next *Order }\ntype Line struct{ "+fields+" }")
}

func TestContract(t *testing.T) {
	t.Parallel()
	const passes = ""
	base := sell("id string")
	moved := shop("queue=heavy wasqueue=main", "Sell(id string) error", "")
	ordered := shop("order=id", "Sell(id, sku string) error", "")
	indexed := func(options string) string { return shop(options, "Sell(id, sku string) error", "") }
	marked := func(options string) string {
		source := shop(options, "Sell(ctx context.Context, id, sku string) error", "")
		return strings.Replace(source, "package shop", "package shop\nimport \"context\"", 1)
	}
	succeeded := func(options string) string {
		return shop("was=shop.Shop.Sell "+options, "Vend(id, sku string) error", "")
	}
	const history = ", or run asyncgen -accept by hand once none is queued, dead or in the history"
	tests := []struct{ name, before, after, want string }{
		{"method renamed", base, shop("", "Vend(id string) error", ""), "add was=shop.Shop.Sell"},
		{"interface renamed", base, strings.Replace(base, "Shop", "Store", 1), "add was=shop.Shop.Sell"},
		{"package renamed", base, strings.Replace(base, "package shop", "package store", 1), "add was=shop.Shop.Sell"},
		{"renamed with was", base, shop("was=shop.Shop.Sell", "Vend(id string) error", ""), passes},
		{"renamed with name", base, shop("name=shop.Shop.Sell", "Vend(id string) error", ""), passes},
		{
			"renamed with was, and changed",
			base,
			shop("was=shop.Shop.Sell", "Vend(id int) error", ""),
			"from string to int64",
		},
		{"was dropped", shop("was=old", "Sell() error", ""), sell(""), "the command old is gone"},
		{"command removed", base, "package shop\n", "asyncapi.json: the command shop.Shop.Sell is gone"},
		{"command added", base, shop("", "Sell(id string) error\n//async:command\nBuy() error", ""), passes},
		{
			"queue moved",
			base,
			shop("queue=heavy", "Sell(id string) error", ""),
			"from the queue main to heavy, which may strand the messages on the old one; " +
				"keep workers on it with wasqueue=main,",
		},
		{"queue moved with wasqueue", base, moved, passes},
		{
			"queue moved with the wrong wasqueue",
			base,
			shop("queue=heavy wasqueue=slow", "Sell(id string) error", ""),
			"wasqueue=slow,main,",
		},
		{
			"queue moved again", moved, shop("queue=slow wasqueue=main", "Sell(id string) error", ""),
			"wasqueue=main,heavy,",
		},
		{"queue moved back", moved, shop("wasqueue=heavy", "Sell(id string) error", ""), passes},
		{"wasqueue dropped", moved, shop("queue=heavy", "Sell(id string) error", ""), "the earlier queue main is gone"},
		{"options changed", base, shop("attempts=2 timeout=1s wait", "Sell(id string) error", ""), passes},

		{"parameter renamed", base, sell("sku string"), "add keys=sku:id"},
		{"parameter renamed with keys", base, shop("keys=sku:id", "Sell(sku string) error", ""), passes},
		{
			"parameter renamed under lenient",
			sell("ids []int"),
			shop("lenient", "Sell(skus []int) error", ""),
			"add keys=skus:ids",
		},
		{"parameter removed", base, sell(""), "add lenient"},
		{"parameter removed under lenient", base, shop("lenient", "Sell() error", ""), passes},
		{"parameter added", base, sell("id string, n int"), "the parameter n is new"},
		{
			"parameters added that may be nil",
			base,
			sell("id string, a *int, b []int, c map[int]int, d *time.Time, e ...int"),
			passes,
		},
		{"parameters reordered", sell("a int, b string"), sell("b string, a int"), passes},

		{"widened", sell("a int32, b uint8, c float32, d int16, e string, f [2]int, g map[int8]int"),
			sell("a int64, b int16, c float64, d float64, e *string, f []int, g map[string]int"), passes},
		{"narrowed", sell("a int64"), sell("a int32"), "from int64 to int32"},
		{"sign lost", sell("a int8"), sell("a uint64"), "from int8 to uint64"},
		{"precision lost", sell("a int64"), sell("a float64"), "from int64 to double"},
		{"unit changed", sell("a int64"), sell("a time.Duration"), "from int64 to nanoseconds"},
		{"no longer nil", sell("a *int"), sell("a int"), "can no longer be nil"},
		{"string to bytes", base, sell("id []byte"), "from string to bytes"},
		{"string to time", base, sell("id time.Time"), "from string to date-time"},
		{"slice to array", sell("a []int"), sell("a [2]int"), "from a slice to an array of 2"},
		{"map key narrowed", sell("a map[string]int"), sell("a map[int]int"), "a[key] changed"},
		{"type named", base, shop("", "Sell(id ID) error", "type ID string"), passes},

		{"field renamed", order("", "SKU string"), order("", "Code string"), `o.Lines[].SKU is gone and Code is new`},
		{"field renamed under lenient", order("", "SKU string"), order("lenient", "Code string"), `tag it json:"SKU"`},
		{"field renamed with a tag", order("", "SKU string"), order("", "Code string `json:\"SKU\"`"), passes},
		{"field removed", order("", "SKU string; N int"), order("", "SKU string"), "o.Lines[].N was removed"},
		{"last field removed", order("", "SKU string"), order("", ""), "o.Lines[].SKU was removed"},
		{"field removed under lenient", order("", "SKU string; N int"), order("lenient", "SKU string"), passes},
		{"field narrowed", order("", "N int"), order("", "N int8"), "o.Lines[].N changed"},
		{"field quoted", order("", "N int"), order("", "N int `json:\",string\"`"), "to int64 in a string"},
		{"field added", order("", "N int"), order("", "SKU string; N int"), passes},
		{"struct renamed", order("", "N int"), strings.ReplaceAll(order("", "N int"), "Order", "Basket"), passes},

		{"order added", base, shop("order=id", "Sell(id string) error", ""), passes},
		{"order removed", ordered, sell("id, sku string"), "order was removed"},
		{
			"order's key changed",
			ordered,
			shop("order=sku", "Sell(id, sku string) error", ""),
			"the key of its order changed from id to sku",
		},
		{"order's key removed", ordered, shop("order", "Sell(id, sku string) error", ""), "from id to none"},
		{
			"order's key renamed with keys", ordered, shop("order=no keys=no:id", "Sell(no, sku string) error", ""),
			passes,
		},
		{
			"order's scope changed",
			ordered,
			shop("order=id group=sales", "Sell(id, sku string) error", ""),
			"group=shop.Shop",
		},
		{
			"order's scope kept",
			ordered,
			strings.Replace(shop("order=id group=shop.Shop was=shop.Shop.Sell", "Sell(id, sku string) error", ""),
				"Shop interface", "Store interface", 1),
			passes,
		},
		{
			"order's queue moved",
			ordered,
			shop("order=id queue=heavy wasqueue=main", "Sell(id, sku string) error", ""),
			"it has order and moved",
		},
		{
			"limits changed",
			shop("limit=2/id rate=5/s unique", "Sell(id string) error", ""),
			shop("limit=3 debounce=1s/id priority=low", "Sell(id string) error", ""),
			passes,
		},

		{"workflow added", marked(""), marked("workflow"), passes},
		{"workflow removed", marked("workflow"), marked(""), "would make all of its calls again; keep workflow"},
		{"signal added", marked(""), marked("signal=id"), "it has become a signal"},
		{"signal removed", marked("signal=id"), marked(""), "keep signal="},
		{"signal's key changed", marked("signal=id"), marked("signal=sku"), "its signal changed from id to sku"},
		{"signal's key widened", marked("signal=id"), marked("signal=id,sku"), "the key of its signal changed"},
		{"signal renamed", marked("signal=id"), succeeded("signal=id"), passes},

		{"index added", indexed("index=id"), indexed("index=id,sku"), passes},
		{"first index added", indexed(""), indexed("index=id"), passes},
		{"indexes reordered", indexed("index=id,sku"), indexed("index=sku,id"), passes},
		{
			"index removed", indexed("index=id,sku"), indexed("index=id"),
			"the index sku was removed, so Erase would miss the commands that are stored under it; " +
				"keep it in index=" + history,
		},
		{"index replaced", indexed("index=id"), indexed("index=sku"), "the index id was removed"},
		{"one of a value's indexes removed", indexed("index=id,no:id"), indexed("index=id"), "index no was removed"},
		{"index renamed", indexed("index=id"), indexed("index=no:id"), "with index=id:id" + history},
		{
			"index renamed with its parameter", indexed("index=id"),
			shop("index=no keys=no:id", "Sell(no, sku string) error", ""), "with index=id:no" + history,
		},
		{
			"index keeps its name", indexed("index=id"),
			shop("index=id:no keys=no:id", "Sell(no, sku string) error", ""), passes,
		},
		{
			"index renamed with its field", shop("index=o.ID", "Sell(o O) error", "type O struct{ ID int }"),
			shop("index=o.No", "Sell(o O) error", "type O struct{ No int `json:\"ID\"` }"), "with index=id:o.No,",
		},
		{
			"index points elsewhere", indexed("index=id"), indexed("index=id:sku"),
			"the index id changed from id to sku, " +
				"so Erase would miss the commands that are stored under the old value; " +
				"point it at the old value, and give the new one an index with another name" + history,
		},
		{"index kept across was", indexed("index=id"), succeeded("index=id,sku"), passes},
		{"index removed across was", indexed("index=id"), succeeded(""), "keep it in index=" + history},
		{"index renamed across was", indexed("index=id"), succeeded("index=no:id"), "with index=id:id" + history},
		{"index points elsewhere across was", indexed("index=id"), succeeded("index=id:sku"), "from id to sku"},
		{"indexed command removed", indexed("index=id"), "package shop\n", history},
		{"was dropped beside an index", indexed("index=id was=old"), indexed("index=id"), "would never run; "},
		{"keep changed", indexed("keep=90d"), indexed("keep=0"), passes},
		{"keep removed across was", indexed("keep=90d"), succeeded(""), passes},

		{
			"result changed", shop("", "Sell() (int, error)", ""), shop("", "Sell() (string, error)", ""),
			"result changed",
		},
		{"result removed", shop("", "Sell() (int, error)", ""), sell(""), "the result was removed"},
	}
	m := testmod.New(t)
	for i, tt := range tests {
		m.Write(filepath.Join("p"+strconv.Itoa(i), "shop.go"), tt.before)
	}
	must(t, generate(t, m, ".", generator.Options{Patterns: []string{"./..."}}))
	for i, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m, dir := m.In(t), "p"+strconv.Itoa(i)
			m.Write(filepath.Join(dir, "shop.go"), tt.after)
			before := readTree(t, filepath.Join(m.Dir, dir))
			err := generate(t, m, dir, generator.Options{})
			if tt.want == passes {
				must(t, err)
				return
			}
			if err == nil || !strings.Contains(err.Error(), tt.want) || !strings.Contains(err.Error(), "-accept") {
				t.Fatalf("got %v, want an error with %q", err, tt.want)
			}
			if !maps.Equal(before, readTree(t, filepath.Join(m.Dir, dir))) {
				t.Error("a refused run wrote files")
			}
			must(t, generate(t, m, dir, generator.Options{Accept: true}))
			must(t, generate(t, m, dir, generator.Options{}))
		})
	}
}

func TestAFormattedContractIsCurrent(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Write("shop.go", strings.Replace(sell("id uint64, n int8"), "\t//async", "\t// Sell takes <n> & more.\n\t//async",
		1))
	must(t, generate(t, m, ".", generator.Options{}))
	good := m.Read("asyncapi.json")
	var doc map[string]any
	must(t, json.Unmarshal([]byte(good), &doc))
	sorted, err := json.Marshal(doc)
	must(t, err)
	for name, formatted := range map[string]string{
		"tabs":                            strings.ReplaceAll(good, "  ", "\t"),
		"Windows":                         "\uFEFF" + strings.NewReplacer("  ", "    ", "\n", "\r\n").Replace(good),
		"sorted, escaped and on one line": string(sorted),
	} {
		m.Write("asyncapi.json", formatted)
		checkRepeatable(t, m.Dir)
		must(t, generate(t, m, ".", generator.Options{}))
		if m.Read("asyncapi.json") != formatted {
			t.Errorf("%s: the file was rewritten", name)
		}
	}
	for _, edited := range []string{
		strings.Replace(good, "more.", "less.", 1),
		strings.Replace(good, "{", `{"x-extra": 1,`, 1),
	} {
		m.Write("asyncapi.json", edited)
		must(t, generate(t, m, ".", generator.Options{}))
		if m.Read("asyncapi.json") != good {
			t.Errorf("an edit stayed:\n%s", edited)
		}
	}
}

func TestUnreadableContract(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Write("shop.go", sell(""))
	must(t, generate(t, m, ".", generator.Options{}))
	good := m.Read("asyncapi.json")
	for broken, want := range map[string]string{
		"<<<<<<< ours\n" + good:                              "restore the file",
		strings.Replace(good, `format": 1`, `format": 2`, 1): "from a newer asyncgen",
	} {
		m.Write("asyncapi.json", broken)
		if err := generate(t, m, ".", generator.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		must(t, generate(t, m, ".", generator.Options{Accept: true}))
		if m.Read("asyncapi.json") != good {
			t.Error("-accept did not replace the file")
		}
	}
}
