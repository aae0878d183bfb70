package selector

import (
	"fmt"
	"unicode/utf8"
)

// A parser reads this grammar by recursive descent:
//
//	or        = and {OR and}
//	and       = not {AND not}
//	not       = NOT not | predicate
//	predicate = sum [comparison sum | [NOT] BETWEEN sum AND sum]
//	          | name [NOT] IN "(" string {"," string} ")"
//	          | name [NOT] LIKE string [ESCAPE string]
//	          | name IS [NOT] NULL
//	sum       = product {("+" | "-") product}
//	product   = signed {("*" | "/") signed}
//	signed    = ("+" | "-") signed | "(" or ")" | name | literal
//
// After the first error it sees only the end of the text, so every rule
// returns at once, with a node that is never evaluated.
type parser struct {
	*Selector
	next  token
	depth int
	err   *Error
}

func parse(text string) (*Selector, error) {
	for offset := range text {
		if r, _ := strict(utf8.DecodeRuneInString(text[offset:])); r == badByte {
			return nil, errorAt(text, offset, "the text is not UTF-8", "convert it")
		}
	}
	p := parser{Selector: &Selector{text: text, slots: map[string]int{}}}
	p.take()
	p.root = p.or()
	if p.next.symbol != end {
		p.unexpected("an operator, or end the selector before it")
	}
	p.wantCondition(p.root)
	if p.err != nil {
		return nil, p.err
	}
	return p.Selector, nil
}

func (p *parser) or() *node  { return p.logical("OR", formOr, p.and) }
func (p *parser) and() *node { return p.logical("AND", formAnd, p.not) }

func (p *parser) logical(word string, f form, operand func() *node) *node {
	first := operand()
	if !p.at(word) {
		return first
	}
	n := combine(f, p.wantCondition(first))
	for p.accept(word) {
		n.operands = append(n.operands, p.wantCondition(operand()))
	}
	return n
}

func (p *parser) not() *node {
	if !p.at("NOT") {
		return p.predicate()
	}
	return combine(formNot, p.wantCondition(p.nested(p.take(), p.not)))
}

func (p *parser) predicate() *node {
	left := p.sum()
	if p.next.symbol.compares() {
		return p.comparison(left)
	}
	if p.accept("IS") {
		n := negateIf(p.accept("NOT"), combine(formIsNull, p.wantIdentifier(left, "IS")))
		p.expectWord("NULL")
		return n
	}
	switch negated := p.accept("NOT"); {
	case p.accept("BETWEEN"):
		return p.between(left, negated)
	case p.accept("IN"):
		return negateIf(negated, p.in(left))
	case p.accept("LIKE"):
		return negateIf(negated, p.like(left))
	case negated:
		p.unexpected("BETWEEN, IN or LIKE")
	}
	return left
}

func (p *parser) comparison(left *node) *node {
	op := p.take().symbol
	n := combine(formCompare, left, p.sum())
	n.operators = []symbol{op}
	if op.orders() {
		p.wantNumber(left)
		p.wantNumber(n.operands[1])
	}
	return n
}

func (p *parser) between(left *node, negated bool) *node {
	n := combine(formBetween, p.wantNumber(left), p.wantNumber(p.sum()))
	p.expectWord("AND")
	n.operands = append(n.operands, p.wantNumber(p.sum()))
	if negated {
		n.form = formNotBetween
	}
	return n
}

func (p *parser) in(left *node) *node {
	n := combine(formIn, p.wantIdentifier(left, "IN"))
	p.expect(leftParen, "a list in parentheses")
	n.set = map[string]bool{p.quoted(): true}
	for p.next.symbol == comma {
		p.take()
		n.set[p.quoted()] = true
	}
	p.expect(rightParen, "a comma or a closing parenthesis")
	return n
}

func (p *parser) like(left *node) *node {
	n := combine(formLike, p.wantIdentifier(left, "LIKE"))
	text, escape := p.quoted(), noEscape
	if p.accept("ESCAPE") {
		offset := p.next.offset
		if runes := []rune(p.quoted()); len(runes) == 1 {
			escape = runes[0]
		} else {
			p.fail(offset, fmt.Sprintf("the ESCAPE string has %d characters", len(runes)), "give exactly one")
		}
	}
	n.pattern = newPattern(text, escape)
	return n
}

func (p *parser) sum() *node     { return p.arithmetic(plus, minus, p.product) }
func (p *parser) product() *node { return p.arithmetic(times, divide, p.signed) }

func (p *parser) arithmetic(one, other symbol, operand func() *node) *node {
	first := operand()
	if p.next.symbol != one && p.next.symbol != other {
		return first
	}
	n := combine(formArithmetic, p.wantNumber(first))
	for p.next.symbol == one || p.next.symbol == other {
		n.operators = append(n.operators, p.take().symbol)
		n.operands = append(n.operands, p.wantNumber(operand()))
	}
	return n
}

func (p *parser) signed() *node {
	if p.next.symbol != plus && p.next.symbol != minus {
		return p.primary()
	}
	sign := p.take()
	if p.next.symbol == numberLiteral {
		return literal(sign, p.number(p.take(), sign.symbol == minus))
	}
	// Multiplying by an int does what a sign does, to every type and value.
	factor := int64(1)
	if sign.symbol == minus {
		factor = -1
	}
	n := combine(formArithmetic, literal(sign, exact(kindInt, factor)), p.wantNumber(p.nested(sign, p.signed)))
	n.operators = []symbol{times}
	return n
}

func (p *parser) primary() *node {
	switch t := p.next; {
	case t.symbol == leftParen:
		n := p.nested(p.take(), p.or)
		p.expect(rightParen, "an operator or a closing parenthesis")
		return n
	case t.symbol == identifier:
		return p.name(p.take())
	case t.symbol == stringLiteral:
		return literal(t, stringValue(p.quoted()))
	case t.symbol == numberLiteral:
		return literal(t, p.number(p.take(), false))
	case p.accept("TRUE"):
		return literal(t, yes.value())
	case p.accept("FALSE"):
		return literal(t, no.value())
	case p.at("NULL"):
		p.fail(t.offset, "NULL is not a value or a name", "test with IS NULL or IS NOT NULL")
	case t.symbol == keyword:
		p.unexpected("a value, or a name that is not a reserved word")
	default:
		p.unexpected("a name or a value")
	}
	return &node{}
}

func (p *parser) name(t token) *node {
	if h := headerNamed(t.text); h != noHeader {
		p.needsID = p.needsID || h == messageID
		return &node{form: formHeader, offset: t.offset, header: h}
	}
	slot, seen := p.slots[t.text]
	if !seen {
		slot = len(p.slots)
		p.slots[t.text] = slot
	}
	return &node{form: formProperty, offset: t.offset, slot: slot}
}

// nested applies a rule one level down. All recursion passes through it.
func (p *parser) nested(opener token, rule func() *node) *node {
	if p.depth == MaxDepth {
		p.fail(opener.offset, fmt.Sprintf("parentheses, NOT and signs nest more than %d deep", MaxDepth),
			"flatten the expression: a chain of AND or OR needs no parentheses")
	}
	p.depth++
	n := rule()
	p.depth--
	return n
}

func literal(t token, v value) *node { return &node{form: formLiteral, offset: t.offset, literal: v} }

func combine(f form, operands ...*node) *node {
	return &node{form: f, offset: operands[0].offset, operands: operands}
}

func negateIf(negated bool, n *node) *node {
	if negated {
		return combine(formNot, n)
	}
	return n
}
