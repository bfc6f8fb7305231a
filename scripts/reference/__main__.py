from scripts.reference import DOCS, PAGES, current

for page in PAGES:
    (DOCS / page).write_text(current(page))
