package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
)

// printer is the only way to standard output, so that all text is escaped.
// Its writes are buffered, and Flush reports their error.
type printer struct{ *tabwriter.Writer }

func newPrinter(out io.Writer) *printer { return &printer{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (p *printer) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = escape(cell)
	}
	_, _ = io.WriteString(p, strings.Join(cells, "\t")+"\n")
}

// field prints a labelled text, if there is one, with each of its lines under the first.
func (p *printer) field(label, text string) {
	for line := range strings.Lines(text) {
		p.row(label, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
		label = ""
	}
}

// escape writes as Go escapes what would move the cursor, or reorder or hide text.
func escape(text string) string {
	return replaceUnprintable(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

func replaceUnprintable(text string, with func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(with(r))
		}
	}
	return out.String()
}

// json prints data, or one of its keys. It also escapes the control characters that JSON allows in a string.
func (p *printer) json(data json.RawMessage, key string) error {
	if key != "" {
		var parts map[string]json.RawMessage
		if err := json.Unmarshal(data, &parts); err != nil {
			return err
		}
		data = parts[key]
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, bytes.TrimSpace(data), "", "  "); err != nil {
		return err
	}
	for line := range strings.SplitSeq(indented.String(), "\n") {
		p.row(replaceUnprintable(line, func(r rune) (escaped string) {
			for _, unit := range utf16.Encode([]rune{r}) {
				escaped += fmt.Sprintf(`\u%04x`, unit)
			}
			return escaped
		}))
	}
	return nil
}
