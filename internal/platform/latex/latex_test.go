package latex

import "testing"

func TestAnswer(t *testing.T) {
	for text, want := range map[string]string{
		`\boxed{\textbf{Tarn}}`:                     "Tarn",
		`So $\boxed {\mathrm{Tarn}}$.`:              "Tarn",
		`\boxed{Old\,Tarn}`:                         "Old Tarn",
		`\fbox{\text{\textit{Old}}~\text{Tarn}}`:    "Old Tarn",
		`\boxed{\displaystyle 12 \text{ hives}}`:    "12 hives",
		`\boxed{1{,}200\,000\%}`:                    "1,200,000%",
		`\boxed{\text{Jos\'e \& M\"{u}ller}}`:       "José & Müller",
		`\boxed{\frac{1}{\mathbf{2}} \leftarrow x}`: `\frac{1}{2} \leftarrow x`,
		`\textbf{Tarn}`:                             "Tarn",
		`C:\texts\_old ~ new`:                       `C:\texts\_old ~ new`,
	} {
		got, closed := Answer(text)
		again, _ := Answer(got)
		if got != want || !closed || again != want {
			t.Errorf("%s: got %q, %v, and then %q; want %q", text, got, closed, again, want)
		}
	}
	if _, closed := Answer(`\boxed{\text{Tarn}`); closed {
		t.Error("an open box passes for closed")
	}
}
