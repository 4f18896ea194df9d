package datasets

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

func (f *field) time() time.Time {
	f.required()
	return f.optionalTime()
}

// optionalTime takes a time without a zone as UTC.
func (f *field) optionalTime() time.Time {
	s := strings.TrimSpace(f.optionalText())
	if s == "" {
		return time.Time{}
	}
	// The turns of a session share a time.
	if last := &f.record.lastTime; last.text != s {
		t, ok := parseTime(s)
		if _, err := t.MarshalText(); !ok || err != nil {
			f.want("a time that can be read only one way, such as 2023-05-08 or 2023-05-08T13:56:00Z")
			return time.Time{}
		}
		last.text, last.time = s, t
	}
	return f.record.lastTime.time
}

// These match in upper case.
var (
	// unixTime is seconds or, as pandas writes, milliseconds, from 1973 to 2286.
	unixTime = regexp.MustCompile(`^(?:([1-9]\d{8,9})(?:\.(\d{1,9}))?|([1-9]\d{8,9})(\d{3}))$`)
	// clockTime leaves a zone's name, such as CST, in the day, which is then refused: names are not unique.
	clockTime = regexp.MustCompile(`(?:^|[ ,T])(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?(?:([AP])\.?M\b\.?)? ?(?:Z|UTC|GMT)?(?:([-+]\d\d):?(\d\d)?(?: UTC)?)?(?:$|[ ,])`)
	dayFiller = regexp.MustCompile(`\b(?:(?:MON|TUES?|WED(?:NES)?|THU(?:RS?)?|FRI|SAT(?:UR)?|SUN)(?:DAY)?|AT|ON|OF)\b\.?|(\d)(?:ST|ND|RD|TH)\b|[,()]`)
)

// dayLayouts are all tried, and must agree: 25/12/2024 is one day, and
// 01/02/2024 is two. With dots, the day comes first in every country.
var dayLayouts = []string{"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2.1.2006", "2/1/2006", "1/2/2006", "2-1-2006", "1-2-2006",
	"2 January 2006", "2 Jan 2006", "2 Jan. 2006", "2-Jan-2006", "January 2 2006", "Jan 2 2006", "Jan. 2 2006"}

func parseTime(s string) (time.Time, bool) {
	if t, err := time.ParseInLocation(time.RFC3339, s, time.UTC); err == nil {
		return t, true
	}
	if len(s) > 100 {
		return time.Time{}, false
	}
	s = strings.Join(strings.Fields(strings.ToUpper(s)), " ")
	if m := unixTime.FindStringSubmatch(s); m != nil {
		seconds, _ := strconv.ParseInt(m[1]+m[3], 10, 64)
		nanoseconds, _ := strconv.ParseInt((m[2] + m[4] + "000000000")[:9], 10, 64)
		return time.Unix(seconds, nanoseconds).UTC(), true
	}
	clock := "00:00:00Z"
	if m := clockTime.FindStringSubmatch(s); m != nil {
		s = strings.Replace(s, m[0], " ", 1)
		hour, _ := strconv.Atoi(m[1])
		if m[5] != "" {
			if hour > 12 {
				return time.Time{}, false
			}
			hour %= 12
			if m[5] == "P" {
				hour += 12
			}
		}
		zone := "Z"
		if m[6] != "" {
			zone = m[6] + ":" + (m[7] + "00")[:2]
		}
		clock = strconv.Itoa(hour) + ":" + m[2] + ":" + (m[3] + "00")[:2] + "." + m[4] + "0" + zone
	}
	day, ok := parseDay(s)
	t, err := time.ParseInLocation(time.RFC3339, day.Format(time.DateOnly)+"T"+clock, time.UTC)
	return t, ok && err == nil
}

func parseDay(s string) (day time.Time, found bool) {
	s = strings.Join(strings.Fields(dayFiller.ReplaceAllString(s, "$1 ")), " ")
	if !strings.Contains(s, "SEPTEMBER") {
		s = strings.Replace(s, "SEPT", "SEP", 1)
	}
	for _, layout := range dayLayouts {
		if t, err := time.Parse(layout, s); err == nil {
			if found && !t.Equal(day) {
				return day, false
			}
			day, found = t, true
		}
	}
	return day, found
}
