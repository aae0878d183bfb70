package selector

import "fmt"

// take returns the next token and moves past it.
func (p *parser) take() token {
	t := p.next
	if p.err == nil {
		p.next, p.err = scan(p.text, t.offset+len(t.text))
	}
	return t
}

func (p *parser) at(word string) bool { return p.next.symbol == keyword && p.next.text == word }

// accept takes a keyword, if it comes next.
func (p *parser) accept(word string) bool {
	found := p.at(word)
	if found {
		p.take()
	}
	return found
}

func (p *parser) expectWord(word string) {
	if !p.accept(word) {
		p.unexpected(word)
	}
}

func (p *parser) expect(s symbol, wanted string) {
	if p.next.symbol != s {
		p.unexpected(wanted)
	}
	p.take()
}

// quoted takes a string literal and returns its value.
func (p *parser) quoted() string {
	if p.next.symbol != stringLiteral {
		p.unexpected("a string in single quotes")
		return ""
	}
	return p.take().unquoted()
}

func (p *parser) wantCondition(n *node) *node {
	if !n.mayBeCondition() {
		p.fail(n.offset, "a number or a string stands where a condition belongs", "compare it with something")
	}
	return n
}

func (p *parser) wantNumber(n *node) *node {
	if !n.mayBeNumber() {
		p.fail(n.offset, "a string or a condition stands where a number belongs",
			"use arithmetic, <, <=, >, >= and BETWEEN on numbers only")
	}
	return n
}

func (p *parser) wantIdentifier(n *node, operator string) *node {
	if !n.isIdentifier() {
		p.fail(n.offset, operator+" follows something other than a name", "put a property or a header before it")
	}
	return n
}

func (p *parser) unexpected(wanted string) {
	p.fail(p.next.offset, "unexpected "+describe(p.next), "write "+wanted)
}

// fail records an error, unless there is one already, and stops the parser.
func (p *parser) fail(offset int, cause, remedy string) {
	if p.err == nil {
		p.err = errorAt(p.text, offset, cause, remedy)
	}
	p.next = token{}
}

func describe(t token) string {
	if t.symbol == end {
		return "end of the selector"
	}
	return fmt.Sprintf("%.40q", t.text)
}
