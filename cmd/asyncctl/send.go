package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/asyncgen/asyncgen/internal/suggest"
	"github.com/asyncgen/asyncgen/runtime/async"
)

const (
	// maxArguments is the default of Config.MaxPayload.
	maxArguments = 4 << 20
	// contractFormat is the newest of asyncapi.json that this release reads.
	contractFormat = 1
	byteOrderMark  = "\uFEFF"
)

// typed is a command whose arguments a person has typed.
type typed struct {
	name, queue string
	arguments   []byte
}

func (t typed) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: t.name, Queue: t.queue}
}

func (t typed) MarshalJSON() ([]byte, error) { return json.Marshal(json.RawMessage(t.arguments)) }

func (o *options) send(ctx context.Context, name, text string) (err error) {
	cmd := typed{name: name, arguments: []byte(text)}
	if text == "-" {
		if cmd.arguments, err = io.ReadAll(io.LimitReader(o.stdin, maxArguments+1)); err != nil {
			return err
		}
	}
	if len(cmd.arguments) > maxArguments {
		return fmt.Errorf("the arguments are over the limit of %d bytes", maxArguments)
	}
	cmd.arguments = bytes.TrimPrefix(cmd.arguments, []byte(byteOrderMark))
	if cmd.queue, err = check(o.asyncapi, cmd); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	return o.withBus(ctx, o.logger(slog.LevelError), func(bus *async.Bus) error {
		// A ticket tells the number, and lets track show how it ends.
		var id string
		var err error
		if inspector, _ := bus.AsyncInspector(); inspector.Summary().Stored {
			var ticket *async.Ticket[struct{}]
			if ticket, err = async.Submit(ctx, bus, cmd); err == nil {
				id = ticket.ID()
			}
		} else {
			err = async.Send(ctx, bus, cmd)
		}
		if err != nil {
			return err
		}
		return o.printSent(name, id)
	})
}

func (o *options) printSent(name, id string) error {
	p := newPrinter(o.stdout)
	switch {
	case o.json:
		// Strings always have a JSON form.
		data, _ := json.Marshal(map[string]string{"command": name, "id": id})
		return errors.Join(p.json(data, ""), p.Flush())
	case id == "":
		p.row("Queued " + name + ".")
	default:
		p.row("Queued " + name + " as " + id + ".")
	}
	return p.Flush()
}

// check holds a command against the contract in a file, and returns its queue.
func check(file string, cmd typed) (queue string, err error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("%w; give the asyncapi.json of the command's package with -asyncapi", err)
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	var contract struct {
		Format     int `json:"x-asyncgen-format"`
		Components struct {
			Messages map[string]struct {
				Queue string `json:"x-queue"`
			} `json:"messages"`
		} `json:"components"`
	}
	if err := json.Unmarshal(data, &contract); err != nil {
		return "", fmt.Errorf("%s is not the JSON that asyncgen writes: %w", file, err)
	}
	messages := contract.Components.Messages
	message, known := messages[cmd.name]
	switch {
	case contract.Format > contractFormat:
		return "", fmt.Errorf("%s has format %d, and this release reads up to %d",
			file, contract.Format, contractFormat)
	case len(messages) == 0:
		return "", fmt.Errorf("%s describes no command", file)
	case !known:
		return "", fmt.Errorf("%s has no command %q; did you mean %s?",
			file, cmd.name, suggest.Nearest(cmd.name, slices.Sorted(maps.Keys(messages))))
	}
	schema, err := compile(data, cmd.name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	arguments, err := jsonschema.UnmarshalJSON(bytes.NewReader(cmd.arguments))
	if err != nil {
		return "", fmt.Errorf("the arguments are not JSON: %w", err)
	}
	if err := schema.Validate(arguments); err != nil {
		// Its first line only names the schema.
		_, reasons, _ := strings.Cut(err.Error(), "\n")
		return "", fmt.Errorf("the arguments do not fit %s:\n%s", cmd.name, reasons)
	}
	return message.Queue, nil
}

// compile returns the schema of a command's arguments.
func compile(contract []byte, name string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(contract))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	compiler.AssertContent()
	// The file may refer to nothing outside itself.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	for _, bits := range []int{8, 16, 32, 64} {
		compiler.RegisterFormat(wholeNumber(fmt.Sprint("int", bits), func(text string) (int64, error) {
			return strconv.ParseInt(text, 10, bits)
		}))
		compiler.RegisterFormat(wholeNumber(fmt.Sprint("uint", bits), func(text string) (uint64, error) {
			return strconv.ParseUint(text, 10, bits)
		}))
	}
	const address = "asyncgen:contract"
	if err := compiler.AddResource(address, document); err != nil {
		return nil, err
	}
	return compiler.Compile(address + "#/components/messages/" +
		url.PathEscape(strings.NewReplacer("~", "~0", "/", "~1").Replace(name)) + "/payload")
}

// wholeNumber is the format of an integer as Go reads it. JSON Schema would pass 1.0, or one that is too large.
func wholeNumber[N int64 | uint64](name string, parse func(string) (N, error)) *jsonschema.Format {
	return &jsonschema.Format{Name: name, Validate: func(value any) (err error) {
		if number, ok := value.(json.Number); ok {
			_, err = parse(string(number))
		}
		return errors.Unwrap(err)
	}}
}
