package selector

// A truth is ordered so that AND is the minimum, OR the maximum and NOT the
// negative.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func (t truth) value() value {
	if t == unknown {
		return value{}
	}
	return value{kind: kindBool, integer: int64(t)}
}

// A kind is the type of a value. Numbers come last, in Java's order of
// promotion; a byte or short is already an int.
type kind uint8

const (
	kindNull kind = iota
	// kindMismatch is the result of arithmetic on a string or a bool. It is
	// unlike every value, itself included.
	kindMismatch
	kindBool
	kindString
	kindInt
	kindLong
	kindFloat
	kindDouble
)

// A value is the result of an expression. The zero value is NULL.
type value struct {
	kind    kind
	integer int64 // for a bool, its truth
	real    float64
	text    string
}

func stringValue(s string) value { return value{kind: kindString, text: s} }

// exact returns an int or a long, wrapped to its width.
func exact(k kind, n int64) value {
	if k == kindInt {
		n = int64(int32(n))
	}
	return value{kind: k, integer: n}
}

// approximate returns a float or a double, rounded to its width.
func approximate(k kind, f float64) value {
	if k == kindFloat {
		f = float64(float32(f))
	}
	return value{kind: k, real: f}
}

func (v value) isNumber() bool { return v.kind >= kindInt }

// truth returns unknown for anything but a bool.
func (v value) truth() truth {
	if v.kind != kindBool {
		return unknown
	}
	return truth(v.integer)
}

// promoted returns a number as a float or a double.
func (v value) promoted(to kind) float64 {
	switch {
	case v.kind >= kindFloat:
		return v.real
	case to == kindFloat:
		return float64(float32(v.integer))
	}
	return float64(v.integer)
}

// calculate applies +, -, * or /.
func calculate(op symbol, a, b value) value {
	k := max(a.kind, b.kind)
	switch {
	case a.kind == kindNull || b.kind == kindNull:
		return value{}
	case !a.isNumber() || !b.isNumber():
		return value{kind: kindMismatch}
	case k >= kindFloat:
		// A double has over twice a float's digits, so rounding twice is exact.
		return approximate(k, apply(op, a.promoted(k), b.promoted(k)))
	case op == divide && b.integer == 0:
		return value{}
	}
	return exact(k, apply(op, a.integer, b.integer))
}

func apply[T int64 | float64](op symbol, a, b T) T {
	switch op {
	case plus:
		return a + b
	case minus:
		return a - b
	case times:
		return a * b
	}
	return a / b
}

// compare applies =, <>, <, <=, > or >=.
func compare(op symbol, a, b value) truth {
	switch {
	case a.kind == kindNull || b.kind == kindNull:
		return unknown
	case a.isNumber() && b.isNumber():
		if k := max(a.kind, b.kind); k >= kindFloat {
			return truthOf(holds(op, a.promoted(k), b.promoted(k)))
		}
		return truthOf(holds(op, a.integer, b.integer))
	case a.kind != b.kind || a.kind == kindMismatch || op.orders():
		return no
	}
	same := a.integer == b.integer && a.text == b.text
	return truthOf(same == (op == equal))
}

func holds[T int64 | float64](op symbol, a, b T) bool {
	switch op {
	case equal:
		return a == b
	case notEqual:
		return a != b
	case less:
		return a < b
	case lessOrEqual:
		return a <= b
	case greater:
		return a > b
	}
	return a >= b
}
