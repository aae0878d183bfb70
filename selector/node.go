package selector

// A form is what a node does. The forms from formCompare on are conditions.
type form uint8

const (
	formLiteral form = iota
	formHeader
	formProperty
	formArithmetic
	formCompare
	formBetween
	formNotBetween
	formIn
	formLike
	formIsNull
	formNot
	formAnd
	formOr
)

// A node is one expression.
//
// Invariant: a chain of operators of one precedence is one node, so the height
// of the tree is bounded by MaxDepth and not by the length of the text.
//
// Nodes are told apart by form, not by an interface: a message passed through
// an interface method would escape to the heap.
type node struct {
	form     form
	offset   int // in the text, for errors
	operands []*node
	// operators[i] stands between operands[i] and operands[i+1].
	operators []symbol

	literal value
	header  header
	slot    int
	set     map[string]bool
	pattern *pattern
}

func (n *node) isIdentifier() bool { return n.form == formHeader || n.form == formProperty }

// An identifier may be either of these: its type is known only with a message.
func (n *node) mayBeCondition() bool {
	return n.isIdentifier() || n.form >= formCompare || n.literal.kind == kindBool
}

func (n *node) mayBeNumber() bool {
	return n.isIdentifier() || n.form == formArithmetic || n.literal.isNumber()
}

// evaluate returns the value of any node.
func (n *node) evaluate(s *subject) value {
	switch n.form {
	case formLiteral:
		return n.literal
	case formHeader:
		return s.header(n.header)
	case formProperty:
		return s.property(n.slot)
	case formArithmetic:
		v := n.operands[0].evaluate(s)
		for i, op := range n.operators {
			v = calculate(op, v, n.operands[i+1].evaluate(s))
		}
		return v
	}
	return n.test(s).value()
}

// test returns the truth of any node.
func (n *node) test(s *subject) truth {
	switch n.form {
	case formAnd:
		t := yes
		for i := 0; i < len(n.operands) && t != no; i++ {
			t = min(t, n.operands[i].test(s))
		}
		return t
	case formOr:
		t := no
		for i := 0; i < len(n.operands) && t != yes; i++ {
			t = max(t, n.operands[i].test(s))
		}
		return t
	case formNot:
		return -n.operands[0].test(s)
	case formCompare:
		return compare(n.operators[0], n.operands[0].evaluate(s), n.operands[1].evaluate(s))
	case formBetween, formNotBetween:
		return n.testRange(s)
	case formIn, formLike:
		return n.testString(n.operands[0].evaluate(s))
	case formIsNull:
		return truthOf(n.operands[0].evaluate(s).kind == kindNull)
	}
	return n.evaluate(s).truth()
}

// testRange expands BETWEEN and NOT BETWEEN as the specification does. Neither
// is the other's negation: for a string or NaN both are false.
func (n *node) testRange(s *subject) truth {
	v, low, high := n.operands[0].evaluate(s), n.operands[1].evaluate(s), n.operands[2].evaluate(s)
	if n.form == formBetween {
		return min(compare(greaterOrEqual, v, low), compare(lessOrEqual, v, high))
	}
	return max(compare(less, v, low), compare(greater, v, high))
}

func (n *node) testString(v value) truth {
	switch {
	case v.kind == kindNull:
		return unknown
	case v.kind != kindString:
		return no
	case n.form == formIn:
		return truthOf(n.set[v.text])
	}
	return truthOf(n.pattern.matches(v.text))
}
