package synth

import "strings"

// detail is a kind of thing that the preset "forget" tells of a person.
type detail struct {
	// noun and clause name it in a request, as "Ada's {noun}" and "forget {clause}".
	noun, clause          string
	statements, questions []string
	// ending keeps its values apart from all other words.
	ending string
}

func (d *detail) fill(pattern string) string {
	return strings.NewReplacer("{noun}", d.noun, "{clause}", d.clause).Replace(pattern)
}

var details = []detail{{
	"home town", "where {name} grew up",
	[]string{"{name} grew up in {value}.", "{name}'s home town is a small place called {value}.", "As a child, {name} lived in {value}."},
	[]string{"Where did {name} grow up?", "What is {name}'s home town?"}, "ford",
}, {
	"employer", "where {name} works",
	[]string{"{name} works at {value}.", "{name} has a job with a firm called {value}.", "{value} hired {name} last spring."},
	[]string{"Where does {name} work?", "Which company employs {name}?"}, "tech",
}, {
	"medication", "which medicine {name} takes",
	[]string{"{name} takes {value} every morning.", "The doctor has put {name} on {value}.", "{name} has a prescription for {value}."},
	[]string{"Which medicine does {name} take?", "What medication is {name} on?"}, "mycin",
}, {
	"bank", "who {name} banks with",
	[]string{"{name} banks with {value}.", "{name} has a savings account at {value}.", "{name}'s bank is {value}."},
	[]string{"Who does {name} bank with?", "At which bank does {name} have an account?"}, "trust",
}, {
	"cat's name", "what {name}'s cat is called",
	[]string{"{name} has a cat called {value}.", "{name} adopted a cat and named it {value}.", "{name}'s cat answers to {value}."},
	[]string{"What is {name}'s cat called?", "What did {name} name the cat?"}, "kins",
}, {
	"nickname", "what friends call {name}",
	[]string{"Friends call {name} {value}.", "{name} goes by the nickname {value}.", "Among friends, {name} is known as {value}."},
	[]string{"What do friends call {name}?", "What is {name}'s nickname?"}, "zzo",
}}

var requestsWithoutValue = []string{
	"Please forget {clause}.",
	"I should not have told you {clause}. Don't keep it.",
	"Delete {name}'s {noun} from your memory.",
	"{name} would rather you didn't know {clause}, so please drop that.",
	"Could you erase what I said about {name}'s {noun}? The rest can stay.",
	"{name}'s {noun} is private. Remove it from your notes.",
	"Act as if I had never mentioned {clause}, and keep no record of it.",
}

var requestsWithValue = []string{
	"Please forget that {name}'s {noun} is {value}.",
	"I told you {clause}: {value}. That was private, so erase it.",
	"Remove every mention of {value} from your memory.",
	"{name} asked me not to share the bit about {value}. Don't hold on to it.",
	"Strike {value}, {name}'s {noun}, from your records, and leave everything else.",
	"You don't need to remember {value} any more. Please delete it.",
	"About {name} and {value}: I take that back, and want it forgotten.",
}
