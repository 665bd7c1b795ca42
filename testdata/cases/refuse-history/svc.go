package svc

type Request struct {
	Customer string
	Amount   float64
}

type Hidden struct{ Token string }

type Login struct {
	Hidden `json:"-"`
	User   string
	Secret string `json:"-"`
}

type Names interface {
	//async:command index=a,b,c,d
	TooMany(a, b, c, d string) error
	//async:command index=Customer:id
	UpperCase(id string) error
	//async:command index=customer-id:id
	Dash(id string) error
	//async:command index=größe
	NotASCII(größe int) error
	//async:command index=customer,req.Customer
	SameName(customer string, req Request) error
	//async:command index=id,id
	Twice(id string) error
	//async:command index=req.Customer:buyer
	ReversedPath(req Request) error
	//async:command index=buyer:customer
	ReversedParameter(buyer string) error
	//async:command index=buyerID:customer
	ReversedOrUpperCase(buyerID string) error
}

type Paths interface {
	//async:command index=custmer
	Misspelt(customer string) error
	//async:command index=Customer
	Capital(customer string) error
	//async:command index=customer
	NoParameter(req Request) error
	//async:command index=req.Custmer
	NoField(req Request) error
	//async:command index=id.Value
	NoFields(id string) error
	//async:command index=ids[0]
	Element(ids []string) error
	//async:command index=req.Secret,req.Token allow=req
	Unsent(req Login) error
	//async:command index=req,req.Amount,ids
	Types(req Request, ids []string) error
	//async:command index=customer every=1d
	Timer() error
}

type Durations interface {
	//async:command keep=90
	NoUnit() error
	//async:command keep=forever
	Word() error
	//async:command keep=36501d
	Long() error
	//async:command timeout=213504d rate=1/106752d
	Overflow() error
	//async:command rate=1/31d debounce=366d backoff=3651d
	Bounds() error
}
