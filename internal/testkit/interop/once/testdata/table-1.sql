-- The table fnmesh_once in its first format, as pg_dump gave it. Never edit this file.
CREATE TABLE public.fnmesh_once (
    id character varying(32) NOT NULL,
    version character varying(32) NOT NULL,
    request character varying(32) NOT NULL,
    answer text NOT NULL,
    expires bigint NOT NULL
);
INSERT INTO public.fnmesh_once (id, version, request, answer, expires) VALUES ('70275be46cfea08b080813c3fffb7689', 'e212dfff77d31288c669f35630edbc05', 'd9f6d0e0ac0c8043ae915c8ae29b0a80', '{"status":200,"header":{"Content-Type":["application/json"]},"body":"eyJDaGFyZ2VkIjo1MDB9Cg=="}', 4952317851793);
INSERT INTO public.fnmesh_once (id, version, request, answer, expires) VALUES ('74d1a5c9846f368904712634dc60243e', 'ad5961a1149897bca435b74578ffc989', '3ccd4ac9bf7dc2896c4464e73c629c70', '{"status":200,"header":{"Content-Type":["application/json"]},"body":"eyJDaGFyZ2VkIjo3MDB9Cg=="}', 4952317851794);
INSERT INTO public.fnmesh_once (id, version, request, answer, expires) VALUES ('03fbe8636bef76de31281c1efebd56c0', '582f11b4f9954247009d0fb020cd8114', '4e956b5e0f3e8ba99a33dca30be61def', '{"status":200,"header":{"Content-Type":["application/json"]},"body":"eyJDaGFyZ2VkIjo5MDB9Cg=="}', 4952317851795);
INSERT INTO public.fnmesh_once (id, version, request, answer, expires) VALUES ('0fc408d540a7ff218593a51ff99ef97a', 'd778a425dd48c01d311e03f4e7afc226', '6635aa6d8f87997cc389a254f11cfba3', '{"status":402,"header":{"Cache-Control":["no-store"],"Content-Length":["62"],"Content-Type":["application/problem+json"],"X-Content-Type-Options":["nosniff"]},"body":"eyJ0aXRsZSI6IlBheW1lbnQgUmVxdWlyZWQiLCJzdGF0dXMiOjQwMiwiZGV0YWlsIjoiZGVjbGluZWQifQo="}', 4952317851796);
ALTER TABLE ONLY public.fnmesh_once
    ADD CONSTRAINT fnmesh_once_pkey PRIMARY KEY (id);
CREATE INDEX fnmesh_once_expires ON public.fnmesh_once USING btree (expires);
