"""From a document and a shape to values: single fields, lists and tables.

1. One prompt. Built-in examples, the user's and the fields' descriptions come before the text, so they are
computed once and stay in the KV cache.
2. Each field by itself. The answer is begun as `{"field":` once for each field. These sequences share the
prompt and their forward passes.
3. Only spans of the text. An index of the text gives the tokens that may come next. Every place where the
value could end is scored, so a field has several candidates. The layout adds some, such as the whole cell.
4. The other way round. The model is also asked what a phrase is: which list a name belongs to, or whether the
next line is still an address.
5. Cues become chances. A candidate's cues are the model's scores, the words around it, the other fields'
claims on it, and the page's sums. A multinomial logit gives each candidate a chance, and also "absent" and
"there, but not among these".
6. The fields compete. The surest value is taken first, and no two share words. The candidates of all pieces
of a long text compete too.
"""
