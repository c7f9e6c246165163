create table entries (
    id integer primary key,
    key text not null,
    text text not null,
    owner text not null,
    origin text not null,
    audience text not null,
    created real not null,
    slot text
);
create index entries_by_key on entries (key);
create index entries_by_slot on entries (slot) where slot is not null;
create index entries_by_audience on entries (audience);
create table vectors (
    entry integer references entries on delete cascade,
    model text,
    vector blob not null,
    primary key (entry, model)
);
create virtual table words using fts5(text, content = entries, content_rowid = id, tokenize = 'porter unicode61 remove_diacritics 2');
insert into entries values (1, 'revenue', 'Revenue: in cents', '', '', 'shareable', 1798848000, null);
insert into words (words) values ('rebuild');
pragma user_version = 1;
