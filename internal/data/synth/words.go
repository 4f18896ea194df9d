package synth

import "strings"

// relation is something of which a person has one value at a time, and the
// sentences about it. Every name and value is one word.
type relation struct {
	states, supersedes, retracts string
	asks, asksBefore, asksLast   string
	values                       []string
	// ending keeps the made-up values of one relation apart from all other words.
	ending string
}

const nameEnding = "nda"

var names = strings.Fields(`Ada Ben Cleo Dev Eli Fay Gus Hana Ivo Jun Kai Lena Max Nia Omar Pia
	Quinn Rosa Sam Tara Uma Vik Wren Xia Yara Zed Arjun Bea Cyrus Dora Emil Freya`)

var relations = []relation{{
	"{name} lives in {value}.", "{name} now lives in {value}.", "{name} no longer lives in {value}.",
	"Where does {name} live?", "Where did {name} live just before {value}?", "Where did {name} last live?",
	strings.Fields("Lima Oslo Cairo Tokyo Paris Rome Delhi Quito Accra Hanoi Dublin Perth Seoul Dakar Riga Boston"), "polis",
}, {
	"{name} works in {value}.", "{name} now works in {value}.", "{name} no longer works in {value}.",
	"What field does {name} work in?", "What field did {name} work in just before {value}?", "What field did {name} last work in?",
	strings.Fields(`banking farming medicine law mining shipping publishing insurance
		tourism forestry retail aviation catering teaching fashion robotics`), "logy",
}, {
	"{name} is learning {value}.", "{name} is now learning {value} instead.", "{name} is no longer learning {value}.",
	"What is {name} learning?", "What was {name} learning just before {value}?", "What was {name} last learning?",
	strings.Fields("Greek Hindi Welsh Thai Dutch Swahili Korean Polish Arabic Finnish Tamil Czech Hebrew Zulu Basque Latin"), "vish",
}, {
	"{name} has a pet called {value}.", "{name} now has a pet called {value} instead.", "{name} no longer has a pet called {value}.",
	"What is the pet of {name} called?", "What pet did {name} have just before {value}?", "What was the last pet of {name} called?",
	strings.Fields("Biscuit Pepper Mango Socks Waffle Pickle Comet Noodle Button Maple Pebble Ziggy Clover Fudge Nugget Tofu"), "kins",
}}

// Filler is a name, a doing and an occasion. It says nothing of any relation.
var (
	doings = []string{
		"went for a long walk", "baked some bread", "missed the bus", "read the newspaper", "painted a fence",
		"lost an umbrella", "called an old friend", "watered the plants", "fixed a bicycle", "watched the sunset",
		"tidied the kitchen", "bought new shoes",
	}
	occasions = []string{
		"on Monday", "last week", "in the morning", "after lunch", "during the holidays", "on a rainy day",
		"late at night", "over the weekend",
	}
)

// pick returns word i of a pool that begins with listed and goes on, without
// repeats, in made-up words of two or more syllables and then ending.
func pick(listed []string, i int, ending string) string {
	if i < len(listed) {
		return listed[i]
	}
	const consonants, vowels = "bdfgklmnprstvz", "aeiou"
	const syllables = len(consonants) * len(vowels)
	var word []byte
	for n := i - len(listed) + syllables; n > 0; n /= syllables {
		word = append(word, consonants[n%syllables%len(consonants)], vowels[n%syllables/len(consonants)])
	}
	word[0] -= 'a' - 'A'
	return string(word) + ending
}
