package cse

import (
	"cmp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// misread finds text that the parser reads in another way than bash.
func misread(file *syntax.File, text string) (line uint, problem string) {
	if comment, found := commentThatJoins(file); found {
		return comment.Line(), "has a comment that ends in a backslash, in the middle of a command; remove the comment"
	}
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Assign:
			// Bash takes a word such as a,=[b for a command.
			if node.Name != nil && !syntax.ValidName(node.Name.Value) {
				return node.Pos().Line(), "has a word that is not NAME=value; if it is part of a value, " + quoteIt
			}
		case *syntax.Lit:
			// Bash joins the lines first, and so expands what the parser takes for a plain $.
			const split = "$\\\n"
			if strings.Contains(source(text, node, len(split)), split) {
				return node.Pos().Line(), "has a $ just before the backslash that ends a line; join the two lines"
			}
		case *syntax.CmdSubst:
			// Quotes hide a backquote from the parser, and not from bash. Nested ones are refused too.
			if node.Backquotes && strings.Count(source(text, node, 0), "`") != 2 {
				return node.Pos().Line(), "has a ` inside a command in backquotes; if it is part of a value, " + quoteIt
			}
		}
	}
	return 0, ""
}

// source is the node's text, and so many bytes more.
func source(text string, node syntax.Node, more int) string {
	return text[node.Pos().Offset():min(int(node.End().Offset())+more, len(text))]
}

// commentThatJoins finds one after whose last backslash the parser has gone on with a word or a command.
// Bash ends both at the comment.
func commentThatJoins(file *syntax.File) (_ syntax.Pos, found bool) {
	byOffset := func(a, b syntax.Pos) int { return cmp.Compare(a.Offset(), b.Offset()) }
	var continued []syntax.Pos
	for node := range syntax.Preorder(file) {
		if comment, ok := node.(*syntax.Comment); ok && strings.HasSuffix(comment.Text, "\\\n") {
			continued = append(continued, comment.Pos())
		}
	}
	slices.SortFunc(continued, byOffset)
	for node := range syntax.Preorder(file) {
		start, end := node.Pos(), node.End()
		switch node := node.(type) {
		case *syntax.Assign, *syntax.Word:
		case *syntax.CallExpr:
			if len(node.Args) == 0 {
				continue
			}
			start = node.Args[0].Pos()
		case *syntax.DeclClause:
			// Further assignments mean the same either way, but a bare word may be the next command.
			end = start
			for _, assign := range node.Args {
				if assign.Naked {
					end = assign.Pos()
				}
			}
		case *syntax.BinaryCmd:
			start, end = node.X.End(), node.OpPos
		default:
			continue
		}
		if i, _ := slices.BinarySearchFunc(continued, start, byOffset); i < len(continued) && end.After(continued[i]) {
			return continued[i], true
		}
	}
	return syntax.Pos{}, false
}
