package templates

import "github.com/dave/jennifer/jen"

// Indexes is a command's option index=.
type Indexes struct {
	Entries []Index
	// Receiver and PartsVar name the locals of the method AsyncIndexes.
	Receiver, PartsVar string
}

// Index is one entry of index=.
type Index struct {
	Name, JSONPointer string
	Part              KeyPart
	// MayBeNil selects each pointer on the way to the value, after those that lead to it.
	MayBeNil []string
}

func (w writer) indexes(indexes *Indexes) jen.Code {
	var list []jen.Code
	for _, index := range indexes.Entries {
		list = append(list,
			jen.Values(jen.Id("Name").Op(":").Lit(index.Name), jen.Id("Pointer").Op(":").Lit(index.JSONPointer)))
	}
	slice := jen.Index().Add(w.asyncflow("Index"))
	if len(list) == 1 {
		return slice.Values(list...)
	}
	return slice.Add(lines("{", "}", list))
}

// indexParts writes the method AsyncIndexes of a command whose mark has index=.
func (w writer) indexParts(c Command) {
	indexes := c.Spec.Indexes
	if indexes == nil {
		return
	}
	// An array needs no call of make, which the package may have declared as something else.
	body := []jen.Code{jen.Var().Id(indexes.PartsVar).Index(jen.Lit(len(indexes.Entries))).Add(w.asyncflow("Part"))}
	for i, index := range indexes.Entries {
		set := jen.Id(indexes.PartsVar).Index(jen.Lit(i)).Op("=").Add(w.keyPart(indexes.Receiver, index.Part))
		if len(index.MayBeNil) > 0 {
			set = jen.If(noneIsNil(indexes.Receiver, index.MayBeNil)).Block(set)
		}
		body = append(body, set)
	}
	body = append(body, jen.Return(jen.Id(indexes.PartsVar).Index(jen.Op(":"))))
	w.declare("AsyncIndexes returns the value of each index that the command's mark names.",
		jen.Func().Params(jen.Id(indexes.Receiver).Id(c.Message)).Id("AsyncIndexes").Params().
			Index().Add(w.asyncflow("Part")).Block(body...))
}

func noneIsNil(receiver string, selectors []string) jen.Code {
	condition := new(jen.Statement)
	for i, selector := range selectors {
		if i > 0 {
			condition.Op("&&")
		}
		condition.Id(receiver).Dot(selector).Op("!=").Nil()
	}
	return condition
}
