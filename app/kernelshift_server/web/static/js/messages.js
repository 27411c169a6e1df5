// The service words its refusals for programmers. These are the same in the page's words.

export const KEY_COMMAND =
  "kernelshift keys create --scope read --scope data --scope write --scope predict";

const REWORDED = [
  [/ (GET |POST )?\/(v1\/|docs)\S* .*?\.$/, ""],
  [/No dataset has the id '\w*'/, "A dataset that this needs has been deleted"],
  [/ Set `force` .*?\./, ""],
  [/Switch `retrain` on first/, "Switch retraining on first"],
  [/, or leave `retrain` off/, ", or leave retraining off"],
  [/with `(label|on)`/g, "under “File options”"],
  [/[Jj]ob [0-9a-f]{24} (is retraining|already retrains)/, "A job $1"],
  [/set `task` to classification/g, "choose “A class” under “What to predict”"],
  [/leave (them|it) out with `ignore`/g, "leave $1 out"],
  [/[Uu]pload (it )?again with `kinds`/g, "correct the column's kind"],
  [/[Uu]pload it with `label.*?\./g, "Choose its label column."],
  [
    /set `(encoding|format|separator|decimal|date_format|header_row|sheet|missing|kinds)`/gi,
    option,
  ],
  [/\b(query|params|path)[.:] ?(?=\w)/g, ""],
  [/Invalid parameters\. |Value error, /g, ""],
  [
    /(\w+)[^\s:]*: String should match pattern '.*?'(?=[;.])/g,
    "$1 has a character that it may not",
  ],
  [/(\w+)[^\s:]*: (Input|String|List|Dictionary) should/g, "“$1” must"],
  [/be a valid dictionary/g, 'be written like {"a": 0.7, "b": 0.3}'],
  [/, unable to parse[\w ]*/g, ""],
  [/(\w+): Field required/g, "“$1” is needed"],
];

function option(words, name) {
  return `${words.slice(0, 3)} “${name.replace("_", " ")}” under “File options”`;
}

export function inPlainWords(message, status) {
  const scope = status === 403 && message.match(/needs the scope '(\w+)'/)?.[1];
  if (scope)
    return `Your key lacks the scope “${scope}”. Press “Forget key”, and enter one that has all that this page uses: \`${KEY_COMMAND}\``;
  const plain = REWORDED.reduce((text, [words, others]) => text.replace(words, others), message);
  return plain.charAt(0).toUpperCase() + plain.slice(1);
}
